/* An express lane: a stream with its own memory, which carries one launch at a time. Its riders are
 * the small jobs that share that launch. No call but init and fini blocks. */
#ifndef RK_CUDA_LANE_H
#define RK_CUDA_LANE_H

#include "daemon/engine/cuda.h"

typedef struct rk_rider {
    rk_job *job;
    rk_cuda_layout layout;
    /* The rest is the lane's. */
    rk_args args; /* as the kernel sees them */
    uint64_t at;  /* of its layout, in the staging and on the device */
    /* Bit i stands for array i. */
    uint32_t staged;  /* it passes through the staging */
    uint32_t copied;  /* it passes through the lane's device memory */
    uint32_t on_host; /* the kernel reaches it over PCIe */
} rk_rider;

typedef struct rk_lane {
    cudaStream_t stream;
    char *staging, *table; /* pinned; the table lists the sharers, or receives an outcome */
    char *device;
    bool launched;
    uint64_t launched_ns;
    nvtxRangeId_t range;
    uint64_t key; /* that the riders share */
    uint64_t used_bytes;
    size_t rider_count;
    rankd_error error; /* which is every rider's */
    rk_rider riders[RK_CUDA_MOST_SHARERS];
} rk_lane;

/* Takes a zeroed lane, which needs its fini even after a failure. */
cudaError_t rk_lane_init(rk_lane *lane, int priority);
void rk_lane_fini(rk_lane *lane);

/* Whether an empty lane would take the job. */
bool rk_lane_could_hold(const rk_cuda_layout *layout);

/* Takes the rider and starts its inputs on their way, or says that it cannot. */
bool rk_lane_board(rk_lane *lane, const rk_rider *rider, uint64_t key);

void rk_lane_launch(rk_lane *lane, const rankd_gpu *gpu);

/* Once the launch is over, empties the lane and returns how many of `riders` have just finished. */
size_t rk_lane_poll(rk_lane *lane);

#endif
