/* The bytes of an input file or stream. */
#include "client/cli/source.h"

#include "client/cli/progress.h"
#include "client/cli/scratch.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static rankd_status system_failure(rankd_error *error) {
    return rk_invalid(error, "%s", strerror(errno));
}

rankd_status source_read(source *from, void *data, uint64_t *size_bytes, rankd_error *error) {
    span known = span_take(&from->ahead, rk_min(from->ahead.size, *size_bytes));
    memmove(data, known.at, known.size);
    uint64_t done = known.size;
    while (done < *size_bytes && !from->ended) {
        ssize_t got = read(from->fd, (char *)data + done, *size_bytes - done);
        if (got < 0)
            return system_failure(error);
        from->ended = !got;
        done += (uint64_t)got;
    }
    *size_bytes = done;
    return RANKD_OK;
}

rankd_status source_fill(source *from, rankd_error *error) {
    if (from->ended)
        return RANKD_OK;
    uint64_t size_bytes = SOURCE_BUFFER_BYTES;
    rankd_status status = source_read(from, from->buffer, &size_bytes, error);
    from->ahead = (span){from->buffer, status ? 0 : size_bytes};
    return status;
}

rankd_status source_open(source *from, const char *path, rankd_error *error) {
    char *buffer = malloc(SOURCE_BUFFER_BYTES);
    if (!buffer)
        return system_failure(error);
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    *from = (source){.ahead = {buffer, 0}, .fd = fd, .buffer = buffer};
    struct stat file;
    if (fd < 0 || fstat(fd, &file))
        return system_failure(error);
    from->size_bytes = (uint64_t)file.st_size;
    from->is_stream = !S_ISREG(file.st_mode) || !file.st_size || lseek(fd, 0, SEEK_CUR);
    rankd_status status = source_fill(from, error);
    if (from->ended) {
        close(fd);
        from->fd = -1;
        from->is_stream = false;
        from->size_bytes = from->ahead.size;
    }
    return status;
}

rankd_status source_spool(source *from, const char *folder, rankd_error *error) {
    scratch copy = {0};
    rankd_status status = scratch_open(&copy, folder, 0, error);
    progress_begin("reading", 0, 1);
    for (from->size_bytes = 0; !status && from->ahead.size;) {
        span next = span_take(&from->ahead, from->ahead.size);
        from->size_bytes += next.size;
        progress_add(next.size);
        status = scratch_append(&copy, next.at, next.size, error);
        if (!status)
            status = source_fill(from, error);
    }
    progress_end();
    if (status) {
        scratch_close(&copy);
        return status;
    }
    close(from->fd);
    from->fd = copy.fd;
    from->is_stream = false;
    source_seek(from, 0);
    return source_fill(from, error);
}

bool source_read_at(const source *from, uint64_t offset, void *data, uint64_t size_bytes) {
    if (from->fd >= 0)
        return disk_read(from->fd, offset, data, size_bytes);
    memcpy(data, from->buffer + offset, size_bytes);
    return true;
}

void source_seek(source *from, uint64_t offset) {
    from->ended = from->fd < 0;
    if (from->ended) {
        from->ahead = (span){from->buffer + offset, from->size_bytes - offset};
    } else {
        from->ahead.size = 0;
        lseek(from->fd, (off_t)offset, SEEK_SET);
    }
}

void source_close(source *from) {
    if (from->buffer && from->fd >= 0)
        close(from->fd);
    free(from->buffer);
    *from = (source){0};
}
