/* Reading an input file or stream, in whichever format it has. */
#include "client/cli/input.h"

#include "client/cli/formats/text.h"
#include "proto/error.h"
#include "proto/size.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static rankd_status system_failure(rankd_error *error) {
    return rk_invalid(error, "%s", strerror(errno));
}

static rankd_status read_at(const input *in, uint64_t offset, void *data, uint64_t size,
                            rankd_error *error) {
    for (uint64_t done = 0; done < size;) {
        ssize_t got = pread(in->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got < 0)
            return system_failure(error);
        if (got == 0)
            return rk_invalid(error, "it shrank while it was being read; try again");
        done += (uint64_t)got;
    }
    return RANKD_OK;
}

static rankd_status fill_buffer(input *in, uint64_t offset, uint64_t size, rankd_error *error) {
    free(in->buffer);
    in->buffer = malloc(rk_max(size, 1));
    in->buffer_bytes = size;
    if (!in->buffer)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for its %" PRIu64 " bytes", size);
    return read_at(in, offset, in->buffer, size, error);
}

static span buffered(const input *in) {
    return (span){in->buffer, in->buffer_bytes};
}

/* A stream's size is known only at its end, so it is first collected in a file in memory. */
static rankd_status spool(input *in, int stream, rankd_error *error) {
    in->fd = memfd_create("rankctl-input", MFD_CLOEXEC);
    if (in->fd < 0)
        return system_failure(error);
    char chunk[RK_KIB(64)];
    for (ssize_t got; (got = read(stream, chunk, sizeof chunk)); in->file_bytes += (uint64_t)got)
        if (got < 0 || write(in->fd, chunk, (size_t)got) != got)
            return system_failure(error);
    return RANKD_OK;
}

static rankd_status open_file(input *in, const char *path, rankd_error *error) {
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return system_failure(error);
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
        lseek(fd, 0, SEEK_CUR) == 0) {
        in->fd = fd;
        in->file_bytes = (uint64_t)file.st_size;
        return RANKD_OK;
    }
    rankd_status status = spool(in, fd, error);
    close(fd);
    return status;
}

static rankd_status measure_text(input *in, rankd_dtype dtype, rankd_error *error) {
    text_summary summary;
    rankd_status status = fill_buffer(in, 0, in->file_bytes, error);
    if (!status)
        status = text_scan(buffered(in), dtype, &summary, error);
    if (status)
        return status;
    if (summary.header_line)
        fprintf(stderr, "rankctl: %s: skipped line %" PRIu64 " as a header\n", in->name,
                summary.header_line);
    in->layout.shape = summary.shape;
    return RANKD_OK;
}

static rankd_status measure(input *in, const char *path, rankd_dtype dtype, rankd_error *error) {
    rankd_status status = open_file(in, path, error);
    if (!status)
        status = fill_buffer(in, 0, rk_min(in->file_bytes, NPY_MAX_HEADER_BYTES), error);
    if (!status && !in->format)
        status = format_detect(path, buffered(in), dtype != RANKD_DTYPE_UNSET, &in->format, error);
    if (status)
        return status;
    if (in->format == FORMAT_NPY)
        return npy_parse(buffered(in), in->file_bytes, dtype, &in->layout, error);
    if (in->format == FORMAT_RAW)
        return format_raw_shape(in->file_bytes, dtype, &in->layout.shape, error);
    return measure_text(in, dtype, error);
}

static rankd_status load(input *in, const array *keys, rankd_error *error) {
    if (in->format == FORMAT_TEXT)
        return text_parse(buffered(in), keys, error);
    const npy_header *layout = &in->layout;
    rankd_status status =
        layout->fortran_order
            ? fill_buffer(in, layout->data_offset, array_bytes(keys), error)
            : read_at(in, layout->data_offset, keys->data, array_bytes(keys), error);
    if (status)
        return status;
    if (layout->fortran_order)
        npy_from_fortran(keys, in->buffer);
    if (layout->big_endian)
        npy_swap_bytes(keys);
    return RANKD_OK;
}

static rankd_status name_file(const input *in, rankd_status status, const rankd_error *cause,
                              rankd_error *error) {
    if (status)
        rk_error_set(error, status, "%s: %s", in->name, cause->message);
    return status;
}

rankd_status input_open(input *in, const char *path, file_format format, rankd_dtype dtype,
                        rankd_error *error) {
    *in = (input){.name = strcmp(path, "-") == 0 ? "stdin" : path, .format = format, .fd = -1};
    rankd_error cause;
    return name_file(in, measure(in, path, dtype, &cause), &cause, error);
}

rankd_status input_read(input *in, const array *keys, rankd_error *error) {
    rankd_error cause;
    return name_file(in, load(in, keys, &cause), &cause, error);
}

void input_close(input *in) {
    if (in->fd >= 0)
        close(in->fd);
    free(in->buffer);
    in->fd = -1;
    in->buffer = NULL;
}
