/* Temporary files without names. */
#include "client/cli/scratch.h"

#include "proto/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *scratch_default_folder(const char *output) {
    static char path[PATH_MAX];
    struct stat file;
    if (output && strcmp(output, "-") != 0 && (stat(output, &file) || S_ISREG(file.st_mode))) {
        if (!realpath(output, path))
            snprintf(path, sizeof path, "%s", output);
        return dirname(path);
    }
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

bool disk_has_room(int fd, uint64_t size_bytes) {
    return fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size_bytes) == 0 ||
           (errno != ENOSPC && errno != EDQUOT && errno != EFBIG);
}

static rankd_status cannot(const char *verb, const char *folder, rankd_error *error) {
    return rk_invalid(error, "cannot %s a temporary file in %s: %s; --temp-dir chooses the folder",
                      verb, folder, strerror(errno));
}

rankd_status scratch_open(scratch *file, const char *folder, uint64_t size_bytes,
                          rankd_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.rankctl-XXXXXX", folder);
    /* O_TMPFILE does not work on NFS, so the file has a name for a moment. Signals wait for that.
     */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (fd < 0)
        return cannot("make", folder, error);
    *file = (scratch){folder, fd};
    return disk_has_room(fd, size_bytes) ? RANKD_OK : cannot("write", folder, error);
}

rankd_status scratch_append(const scratch *file, const void *data, uint64_t size_bytes,
                            rankd_error *error) {
    for (uint64_t done = 0; done < size_bytes;) {
        ssize_t put = write(file->fd, (const char *)data + done, size_bytes - done);
        if (put < 0)
            return cannot("write", file->folder, error);
        done += (uint64_t)put;
    }
    return RANKD_OK;
}

bool disk_read(int fd, uint64_t offset, void *data, uint64_t size_bytes) {
    for (uint64_t done = 0; done < size_bytes;) {
        errno = ENODATA;
        ssize_t got = pread(fd, (char *)data + done, size_bytes - done, (off_t)(offset + done));
        if (got <= 0)
            return false;
        done += (uint64_t)got;
    }
    return true;
}

rankd_status scratch_read(const scratch *file, uint64_t offset, void *data, uint64_t size_bytes,
                          rankd_error *error) {
    return disk_read(file->fd, offset, data, size_bytes) ? RANKD_OK
                                                         : cannot("read", file->folder, error);
}

void scratch_close(scratch *file) {
    if (file->folder)
        close(file->fd);
    *file = (scratch){0};
}
