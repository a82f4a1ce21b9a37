/* Temporary files. They have no name, so however the program ends, none is left. */
#ifndef RK_CLI_SCRATCH_H
#define RK_CLI_SCRATCH_H

#include <rankd_types.h>

/* A zeroed struct counts as closed. */
typedef struct scratch {
    const char *folder;
    int fd;
} scratch;

/* The folder of `output`, if that is or will be a file; otherwise $TMPDIR or /var/tmp, since /tmp
 * is often memory. `output` may be NULL. */
const char *scratch_default_folder(const char *output);

/* Fails at once if the disk has no room for `size_bytes`. Call scratch_close() even then. */
rankd_status scratch_open(scratch *file, const char *folder, uint64_t size_bytes,
                          rankd_error *error);
rankd_status scratch_append(const scratch *file, const void *data, uint64_t size_bytes,
                            rankd_error *error);
rankd_status scratch_read(const scratch *file, uint64_t offset, void *data, uint64_t size_bytes,
                          rankd_error *error);
void scratch_close(scratch *file);

/* Reserves disk space for a file, if the file system supports that. Sets errno if it returns false.
 */
bool disk_has_room(int fd, uint64_t size_bytes);

/* Reads exactly so many bytes. Sets errno if it returns false, to ENODATA at the file's end. */
bool disk_read(int fd, uint64_t offset, void *data, uint64_t size_bytes);

#endif
