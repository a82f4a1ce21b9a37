/* Output files: written under a temporary name, then renamed into place. */
#include "client/cli/output.h"

#include "client/cli/progress.h"
#include "client/cli/replacement.h"
#include "client/cli/scratch.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static output *volatile unfinished;

static void remove_unfinished(int signal_number) {
    bool removed = false;
    for (const output *out = unfinished; out; out = out->next)
        removed |= unlink(out->temporary) == 0;
    const char *words = signal_number == SIGINT    ? "rankctl: interrupted; no file was changed\n"
                        : signal_number == SIGPIPE ? "rankctl: a pipe closed; no file was changed\n"
                                                   : "rankctl: terminated; no file was changed\n";
    progress_erase();
    if (removed)
        (void)!write(STDERR_FILENO, words, strlen(words));
    raise(signal_number);
    _exit(128 + signal_number); /* the first process of a container cannot kill itself */
}

void output_catch_signals(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGALRM, SIGXCPU};
    struct sigaction action = {.sa_handler = remove_unfinished,
                               .sa_flags = SA_RESETHAND | SA_NODEFER},
                     before;
    for (size_t i = 0; i < RK_COUNT(fatal); i++) {
        /* A signal that the caller ignores, as nohup does with SIGHUP, stays ignored. */
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    }
}

static rankd_status cannot_write(const output *out, rankd_error *error) {
    return rk_invalid(error, "cannot write %s: %s", output_is_stdout(out) ? "stdout" : out->path,
                      strerror(errno));
}

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

/* Sets the target and its folder. Unlike realpath(), this follows a symbolic link to a file that
 * does not exist yet, so that such a link is kept too. */
static bool find_target(output *out, char folder[PATH_MAX]) {
    enum { MOST_LINKS = 40 }; /* as in Linux */
    char path[PATH_MAX], link[PATH_MAX];
    if (!join(path, out->path[0] == '/' ? "" : ".", out->path))
        return false;
    for (int links = 0; links <= MOST_LINKS; links++) {
        char *name = strrchr(path, '/');
        *name++ = '\0';
        if (!realpath(path, folder) || !join(out->target, folder, name))
            return false;
        ssize_t size = readlink(out->target, link, sizeof link - 1);
        if (size < 0)
            return errno == EINVAL || errno == ENOENT;
        link[size] = '\0';
        if (!join(path, link[0] == '/' ? "" : folder, link))
            return false;
    }
    errno = ELOOP;
    return false;
}

/* A new file gets what the umask or the folder's default ACL gives it, which mkstemp() would not
 * allow. A replacement stays private until it has the permissions of the old file. */
static FILE *open_temporary(output *out, bool replaces) {
    char folder[PATH_MAX], name[sizeof ".rankctl-0123456789abcdef"];
    uint64_t random;
    if ((replaces && access(out->path, W_OK)) || !find_target(out, folder) ||
        getentropy(&random, sizeof random))
        return NULL;
    snprintf(name, sizeof name, ".rankctl-%016" PRIx64, random);
    if (!join(out->temporary, folder, name))
        return NULL;
    out->next = unfinished;
    unfinished = out;
    int fd = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

/* Does nothing for a stream, or if there is no file to replace. */
static rankd_status prepare_replacement(const output *out, rankd_error *error) {
    rankd_error cause;
    if (!out->target[0] || !replacement_prepare(fileno(out->file), out->target, &cause))
        return RANKD_OK;
    return rk_invalid(error,
                      "cannot replace %s: %s; write to a new file, and copy that over it with cp",
                      out->path, cause.message);
}

/* Whether stdout is open on this file, as it is for /dev/stdout. Renaming over it would lose what
 * the shell has already written there. */
static bool is_stdout(const struct stat *file) {
    struct stat ours;
    return fstat(STDOUT_FILENO, &ours) == 0 && ours.st_dev == file->st_dev &&
           ours.st_ino == file->st_ino && !S_ISCHR(file->st_mode);
}

rankd_status output_open(output *out, const char *path, file_format format, rankd_error *error) {
    out->path = path;
    out->format = format;
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (strcmp(path, "-") == 0 || (exists && is_stdout(&file)))
        out->file = stdout;
    else if (exists && !S_ISREG(file.st_mode))
        out->file = fopen(path, "w");
    else if (exists || errno == ENOENT) /* and not a link that the kernel forbids us to follow */
        out->file = open_temporary(out, exists);
    if (!out->file)
        return cannot_write(out, error);
    if (format != FORMAT_TEXT && isatty(fileno(out->file)))
        return rk_invalid(error, "binary output would go to a terminal; redirect it, or give "
                                 "--output-format text");
    return prepare_replacement(out, error);
}

bool output_is_stdout(const output *out) {
    return out->file == stdout;
}

bool output_collides(const output *a, const output *b) {
    return a->file == b->file || (a->target[0] && strcmp(a->target, b->target) == 0);
}

rankd_status output_reserve_bytes(output *out, uint64_t size_bytes, rankd_error *error) {
    if (out->target[0] && !disk_has_room(fileno(out->file), size_bytes))
        return cannot_write(out, error);
    return RANKD_OK;
}

rankd_status output_reserve(output *out, const array *shape, rankd_error *error) {
    return out->format == FORMAT_TEXT ? RANKD_OK
                                      : output_reserve_bytes(out, array_bytes(shape), error);
}

rankd_status output_write(output *out, piece next, rankd_error *error) {
    format_write(out->file, out->format, out->path, next);
    return fflush(out->file) || ferror(out->file) ? cannot_write(out, error) : RANKD_OK;
}

rankd_status output_write_bytes(output *out, span bytes, rankd_error *error) {
    for (ssize_t put; bytes.size; span_take(&bytes, (size_t)put))
        if ((put = write(fileno(out->file), bytes.at, bytes.size)) < 0)
            return cannot_write(out, error);
    return RANKD_OK;
}

void output_begin_sync(const output *out) {
    if (out->target[0])
        sync_file_range(fileno(out->file), 0, 0, SYNC_FILE_RANGE_WRITE);
}

rankd_status output_commit(output *outputs, size_t count, rankd_error *error) {
    for (output *out = outputs; out < outputs + count; out++) {
        if (prepare_replacement(out, error))
            return RANKD_INVALID_ARGUMENT;
        if (out->target[0] && fsync(fileno(out->file)))
            return cannot_write(out, error);
    }
    /* A signal between two renames would leave one new file beside one old. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    rankd_status status = RANKD_OK;
    for (output *out = outputs + count; out > outputs && !status;) {
        out--;
        if (out->target[0] && rename(out->temporary, out->target))
            status = cannot_write(out, error);
        else
            out->temporary[0] = '\0';
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

void output_close(output *out) {
    if (out->file && !output_is_stdout(out))
        fclose(out->file);
    if (out->file && out->temporary[0])
        unlink(out->temporary);
    for (output *volatile *link = &unfinished; *link; link = &(*link)->next)
        if (*link == out) {
            *link = out->next;
            break;
        }
}
