/* A companion's steps. One function both plans and queues them: with no scratch it only counts. */
#ifndef RK_CUDA_STEPS_CUH
#define RK_CUDA_STEPS_CUH

#include "kernels/cuda/companions/elements.cuh"
#include "kernels/cuda/queue.h"

#include <cub/device/device_for.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace rk {

/* Where a client wants the outcome's counts. The last is what the others leave of `total`. */
struct Tallies {
    int64_t *out[RK_PARTS];
    rk_u64 total;
};

struct Steps {
    const rankd_gpu *gpu;
    Queue queue;
    rk_outcome *reported;   /* in pinned memory; the kernels work on one in the scratch */
    uint64_t scratch_bytes; /* so far, while planning */
    uint64_t used_bytes = 0;

    /* For queueing what was planned. */
    static Steps of(const rankd_plan &plan, char *scratch, rk_outcome *outcome,
                    cudaStream_t stream);

    /* Of all the steps so far. */
    rankd_status status(rankd_error *error) const;

    bool are_planned() const {
        return queue.scratch;
    }

    rk_outcome *outcome() const {
        return queue.at<rk_outcome>(0);
    }

    rk_u64 *fault() const {
        return queue.at<rk_u64>(offsetof(rk_outcome, fault));
    }

    rk_u64 *counts() const {
        return queue.at<rk_u64>(offsetof(rk_outcome, counts));
    }

    template <class T>
    T *take(uint64_t count) {
        T *taken = queue.at<T>(used_bytes);
        used_bytes += rk_round_up(count * sizeof(T), RK_CUDA_SCRATCH_ALIGNMENT);
        borrow(0);
        return taken;
    }

    /* For one step alone. */
    char *borrow(uint64_t bytes) {
        scratch_bytes = rk_max(scratch_bytes, used_bytes + bytes);
        return queue.at<char>(used_bytes);
    }

    template <class Step>
    void run(Step step) {
        if (are_planned())
            queue.run(step);
    }

    void clear(void *memory, size_t bytes) {
        run([&] { return cudaMemsetAsync(memory, 0, bytes, queue.stream); });
    }

    void clear_fault() {
        clear(fault(), sizeof *fault());
    }

    template <class... Arguments>
    void launch(Arguments... arguments) {
        if (are_planned())
            queue.launch(arguments...);
    }

    Queue::Grid early(rk_u32 blocks, rk_u32 threads = RK_THREADS) const {
        return {blocks, threads, 0, Queue::early_if(gpu->architecture >= 90)};
    }

    /* Hands the outcome to the host. A kernel does that some 4 us sooner than a copy. */
    void report(const Tallies &tallies = {});

    /* Calls use(i) on the GPU for each i below `count`. */
    template <class Count, class Use>
    void each(Count count, Use use) {
        run([&] { return cub::DeviceFor::Bulk(count, use, queue.stream); });
    }

    /* `call` takes the first two arguments of one of CUB's functions, and its last. */
    template <class Call>
    void cub(Call call) {
        size_t bytes = scratch_bytes - used_bytes;
        queue.run([&] { return call(are_planned() ? borrow(0) : nullptr, bytes, queue.stream); });
        borrow(bytes);
    }
};

#define RK_CUB(steps, function, ...)                                    \
    (steps).cub([&](void *memory, size_t &bytes, cudaStream_t stream) { \
        return cub::function(memory, bytes, __VA_ARGS__, stream);       \
    })

template <class Use>
void with_key_of(rankd_dtype dtype, Use use) {
    with_key(rankd_dtype_bytes(dtype), use);
}

inline Column column_of(void *data, size_t bytes) {
    return {data, data ? (rk_u32)bytes : 0};
}

/* An iterator that reads each key through a function. */
template <class Key, template <class> class Function>
auto read_as(Function<Key> function, const void *keys) {
    return thrust::make_transform_iterator((const Key *)keys, function);
}

/* One that reads get(index). */
template <class Get>
auto read_by(Get get) {
    return thrust::make_transform_iterator(thrust::counting_iterator<rk_u32>(0), get);
}

/* One that calls put(index, value). */
template <class Put>
auto write_by(Put put) {
    return thrust::make_tabulate_output_iterator(put);
}

void queue_copy(Steps &steps, const rankd_copy_args &args);
void queue_merge(Steps &steps, const rankd_merge_args &args);
void queue_search(Steps &steps, const rankd_search_args &args);
void queue_group(Steps &steps, const rankd_group_args &args);
void queue_select(Steps &steps, const rankd_select_args &args);
void queue_reduce(Steps &steps, const rankd_reduce_args &args);
void queue_scan(Steps &steps, const rankd_scan_args &args);
void queue_histogram(Steps &steps, const rankd_histogram_args &args);
void queue_gather(Steps &steps, const rankd_gather_args &args);
void queue_gather_column(Steps &steps, const rankd_gather_column_args &args);
void queue_reduce_column(Steps &steps, const rankd_reduce_column_args &args);

/* A gather's one step, which notes its fault and reports nothing. */
void queue_items(Steps &steps, const rankd_gather_args &args);

} // namespace rk
#endif
