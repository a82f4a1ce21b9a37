/* The GPU set: the memory and the spare streams that the GPUs keep for large jobs. A job that runs
 * in pieces may use any GPU, so the set belongs to all their engines together. */
#ifndef RK_CUDA_GPU_SET_H
#define RK_CUDA_GPU_SET_H

#include "daemon/engine/cuda/copy_stream.h"
#include "daemon/engine/cuda/device.h"
#include "daemon/engine/pool.h"
#include "kernels/cpu/cpu_kernels.h"

/* While one uploads a piece, the other sorts and downloads its own. */
enum { RK_SPARE_STREAMS = 2 };

typedef struct rk_gpu_set rk_gpu_set;

/* What the set has on one GPU. */
typedef struct rk_gpu_state {
    rk_gpu_set *set;
    int ordinal;
    const rankd_gpu *gpu;
    rk_pool pool;
    atomic_uint large_jobs; /* that its own engine is running */
    atomic_bool lent;       /* whether a job has the spares */
    /* Held while a piece's copies are queued, so that the streams take turns on PCIe. If they
     * shared it evenly they would keep in step, and leave it idle while they all sort. */
    pthread_mutex_t pcie;
    rk_copy_turns copy_turns;
    rk_copy_stream spares[RK_SPARE_STREAMS];
} rk_gpu_state;

struct rk_gpu_set {
    rk_engine_config config;
    rk_thread_pool *thread_pool; /* drives the spares */
    rk_pool spill;               /* host memory, for sorted runs that the GPUs have no room for */
    unsigned references, count;
    rk_gpu_state states[RK_MAX_GPUS];
};

/* NULL if its threads cannot be started. The caller holds one reference, and each engine another.
 * The set changes only while no job runs, and on one thread. */
rk_gpu_set *rk_gpu_set_create(const rk_engine_config *config, unsigned most_gpus);
void rk_gpu_set_release(rk_gpu_set *set);

/* Adds a device whose GPU is current, and sets its `state`. A device cannot leave the set, so this
 * must be the last step that can fail in making its engine. */
bool rk_gpu_set_join(rk_gpu_set *set, rk_cuda_device *device, int priority, rankd_error *error);

/* Gives back the memory that no job holds. */
void rk_gpu_set_trim(rk_gpu_set *set);

/* The most working memory that a job can have there now. Cheap if the pool holds `wanted_bytes`. */
uint64_t rk_gpu_state_room(rk_gpu_state *state, uint64_t wanted_bytes);

/* As rk_pool_take(). Both make the state's GPU current. */
rk_pool_block *rk_gpu_state_take(rk_gpu_state *state, uint64_t bytes, rk_job *job);

#endif
