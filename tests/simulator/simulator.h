/* GPUs played by the CPU, so that the CUDA engine's host code can be tested without one. The linker
 * puts each SIMULATED() function in the place of the real one. It says nothing about the kernels.
 *
 * It is stricter than a GPU. A stream runs nothing until it is waited for, the host faults on a
 * device address, and a copy or a launch aborts if it leaves its allocation or its device. While
 * a stream waits for a word, it aborts if anything else uses that GPU, or frees or unpins memory.
 */
#ifndef RK_TEST_SIMULATOR_H
#define RK_TEST_SIMULATOR_H

#include "proto/ops/operation.h"

#include <cuda_runtime_api.h>

enum { SIMULATED_GPUS = 3 };
#define SIMULATED_MEMORY_BYTES ((uint64_t)4 << 30)

/* Declares the stand-in with the real function's type, and begins its definition. */
#define SIMULATED(result, name)     \
    __typeof__(name) __wrap_##name; \
    result __wrap_##name

#define simulator_require(condition, what) ((condition) ? (void)0 : simulator_abort(what))
_Noreturn void simulator_abort(const char *what);

/* devices.c */
int simulator_device(void);   /* the calling thread's */
bool simulator_is_lost(void); /* whether a test has taken that GPU away */

/* memory.c */

typedef struct reached {
    char *host; /* where the CPU finds it */
    int device; /* or -1 */
    bool is_pinned;
} reached;

reached simulator_reach(const void *address, uint64_t bytes);

/* streams.c */

/* Returns `bytes` of room for what run() is to get when the stream comes to it. */
void *simulator_queue(cudaStream_t stream, void (*run)(void *step), size_t bytes);
void simulator_drain(cudaStream_t stream);
/* As cuStreamWaitValue32() and cuStreamWriteValue32(). */
int simulator_await_word(cudaStream_t stream, void *word, uint32_t value, unsigned flags);
int simulator_write_word(cudaStream_t stream, void *word, uint32_t value, unsigned flags);
/* For a call that waits for the whole device. */
void simulator_require_no_wait(void);

#endif
