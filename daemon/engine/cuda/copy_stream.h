/* A copy stream: a low-priority CUDA stream with pinned staging, driven by one thread that may
 * block.
 *
 * Its calls queue work, and none returns an error. After the first failure, or once the job is told
 * to stop, they queue nothing more. */
#ifndef RK_CUDA_COPY_STREAM_H
#define RK_CUDA_COPY_STREAM_H

#include "daemon/engine/cuda/copy_turns.h"
#include "daemon/engine/cuda/layout.h"
#include "proto/ops/shape.h"

#include <cuda_runtime_api.h>

struct rk_gpu_state;

/* An address, and the kind of memory that it points to. */
typedef struct rk_site {
    char *address;
    rk_place place;
} rk_site;

static inline rk_site rk_site_at(rk_site start, uint64_t bytes) {
    return (rk_site){start.address + bytes, start.place};
}

static inline rk_site rk_job_site(const rk_job *job, size_t index) {
    return (rk_site){rk_args_get(job->operation, &job->args, index), job->places[index]};
}

/* Enough to keep PCIe busy while the thread wakes up from waiting for the oldest. */
enum { RK_SLICES_IN_FLIGHT = 4 };

typedef struct rk_slice {
    cudaEvent_t copied;
    char *staging; /* pinned */
    /* If `array` is set, the staging is receiving its bytes [begin, end). */
    char *array;
    rk_runs runs;
    uint64_t begin, end;
} rk_slice;

typedef struct rk_copy_stream {
    cudaStream_t handle;
    cudaEvent_t kernel_began, kernel_ended;
    rk_outcome *outcome; /* pinned */
    rk_slice slices[RK_SLICES_IN_FLIGHT];
    unsigned next_slice;
    bool timing; /* whether a kernel was launched since the last wait */

    rk_copy_turns *turns; /* of its GPU */
    rk_job *job;          /* the whole job, even while the stream runs a piece of it */
    bool spins; /* whether to wait by polling, since the job is too short to be worth a sleep */
    uint64_t began_ns, kernel_ns;
    uint64_t round_ns; /* the longest that the last launch may go without a checkpoint */
    rankd_error error;
} rk_copy_stream;

/* Takes a zeroed stream, which needs its fini even after a failure. */
cudaError_t rk_copy_stream_init(rk_copy_stream *stream, int priority);
void rk_copy_stream_fini(rk_copy_stream *stream);

/* These go around the work that a stream does for a job. The end must follow a wait. It adds the
 * stream's times to the job's, and gives the job the stream's error unless it has one. */
void rk_copy_stream_begin(rk_copy_stream *stream, struct rk_gpu_state *state, rk_job *job);
void rk_copy_stream_end(const rk_copy_stream *stream, rk_job *job);

/* A checkpoint of the job. False once the stream has failed or the job is stopped. */
bool rk_copy_stream_may_go_on(rk_copy_stream *stream);

/* As rk_job_commit(), before work is queued that writes to the job's own outputs. */
void rk_copy_stream_commit(rk_copy_stream *stream);

/* Returns once the stream uses no memory any more, even after a failure. */
void rk_copy_stream_wait(rk_copy_stream *stream);

/* `device` is on the stream's GPU, and the other side may be anywhere. */
void rk_copy_stream_upload(rk_copy_stream *stream, char *device, rk_site from, uint64_t bytes);
void rk_copy_stream_download(rk_copy_stream *stream, rk_site to, const char *device,
                             uint64_t bytes);
void rk_copy_stream_fill(rk_copy_stream *stream, rk_site to, int byte, uint64_t bytes);

void rk_copy_stream_launch(rk_copy_stream *stream, const rankd_plan *plan,
                           const rk_operation *operation, const rk_args *args, char *scratch);

/* Uploads, launches, downloads and waits. `memory` is on the GPU, and has rk_cuda_layout_bytes().
 */
void rk_copy_stream_run(rk_copy_stream *stream, rk_job *job, const rk_cuda_layout *layout,
                        char *memory);

#endif
