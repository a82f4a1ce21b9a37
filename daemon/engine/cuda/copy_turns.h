/* Telling when large jobs must take turns at a GPU's copy engines.
 *
 * A copy engine stays with one stream for as long as that has a copy queued, so a job that keeps
 * several slices in flight shuts everyone else out until its whole array has crossed. While two
 * clients are copying, each job therefore queues a slice only once its last has crossed. A client
 * alone never pauses. */
#ifndef RK_CUDA_COPY_TURNS_H
#define RK_CUDA_COPY_TURNS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A client that has copied is expected again for this long, which covers a step of a large model.
 */
enum { RK_COPIER_EXPECTED_NS = 100000000 };

/* Begins as zeros. Threads that race over it can only misjudge a pause. */
typedef struct rk_copy_turns {
    _Atomic uint64_t client;            /* the one that copied last */
    _Atomic uint64_t expected_ns;       /* until when that one is expected again */
    _Atomic uint64_t other_expected_ns; /* and any other */
} rk_copy_turns;

/* Notes that a client is about to copy, and returns whether it must take turns. */
bool rk_copy_turns_note(rk_copy_turns *turns, uint64_t client, uint64_t now_ns);

#endif
