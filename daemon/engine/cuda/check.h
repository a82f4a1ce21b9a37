/* Turning CUDA's results into errors. */
#ifndef RK_CUDA_CHECK_H
#define RK_CUDA_CHECK_H

#include <cuda_runtime_api.h>
#include <rankd_types.h>

/* The GPU reports the end of a small job in a word of pinned memory. Reading that takes no lock in
 * the driver, where a large job's calls would hold it up. But only CUDA can report a fault, so it
 * is asked too once the job has taken this long. */
enum { RK_ASK_CUDA_AFTER_NS = 100000 };

/* Whether `result` is success. If not, it becomes the error, unless that is set already. `doing`
 * begins the message. */
bool rk_cuda_check(cudaError_t result, const char *doing, rankd_error *error);

#endif
