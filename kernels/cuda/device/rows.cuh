/* What every kernel uses: small helpers, finding a row, and writing a result to the outputs. */
#ifndef RK_CUDA_ROWS_CUH
#define RK_CUDA_ROWS_CUH

#include "kernels/cuda/device/job.h"

#define RK_DEVICE __device__ __forceinline__

/* Qualifies a kernel parameter that the kernel never indexes, so that __grid_constant__ is
 * optional. tests/bench/sweep.py times both choices. */
#ifndef RK_GRID_CONSTANT
#define RK_GRID_CONSTANT 1
#endif
#if RK_GRID_CONSTANT
#define RK_PARAMETER const __grid_constant__
#else
#define RK_PARAMETER const
#endif

namespace rk {

constexpr rk_u32 ALL_LANES = ~0u;

template <class Key>
constexpr Key SIGN = (Key)((rk_u64)1 << (8 * sizeof(Key) - 1));

/* For a launch bound: `wanted` blocks on a multiprocessor, or as many as this architecture holds.
 */
__host__ __device__ constexpr rk_u32 resident_blocks(rk_u32 threads, rk_u32 wanted) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
    constexpr rk_u32 MOST_THREADS = 2048, MOST_BLOCKS = 32;
#elif __CUDA_ARCH__ < 890
    constexpr rk_u32 MOST_THREADS = 1536, MOST_BLOCKS = 16;
#else
    constexpr rk_u32 MOST_THREADS = 1536, MOST_BLOCKS = 24;
#endif
    const rk_u32 most = MOST_THREADS / threads < MOST_BLOCKS ? MOST_THREADS / threads : MOST_BLOCKS;
    return wanted < most ? wanted : most;
}

template <class T>
RK_DEVICE T lesser(T a, T b) {
    return a < b ? a : b;
}

template <class T>
RK_DEVICE T greater(T a, T b) {
    return a > b ? a : b;
}

RK_DEVICE rk_u32 lane() {
    return threadIdx.x % RK_WARP;
}

RK_DEVICE rk_u32 warp() {
    return threadIdx.x / RK_WARP;
}

RK_DEVICE rk_u32 lanes_before() {
    return (1u << lane()) - 1;
}

RK_DEVICE rk_u32 bit_width(rk_u32 value) {
    return 32 - __clz(value);
}

RK_DEVICE rk_u32 bit_width(rk_u64 value) {
    return 64 - __clzll(value);
}

RK_DEVICE rk_u32 bit_width(unsigned __int128 value) {
    return value >> 64 ? 64 + bit_width((rk_u64)(value >> 64)) : bit_width((rk_u64)value);
}

/* Calls use(i) for each i below `count`, in an unrolled loop, so that i can index an array in
 * registers. The count is rounded up to a multiple of STEP, which saves branches. */
template <rk_u32 MOST, rk_u32 STEP = 1, class Use>
RK_DEVICE void each_of(rk_u32 count, Use use) {
#pragma unroll
    for (rk_u32 i = 0; i < MOST; i++) {
        if (i % STEP == 0 && i >= count)
            break;
        use(i);
    }
}

/* The whole block prefetches these bytes into L2, or its share as one of several `members`. */
RK_DEVICE void prefetch(const char *first, rk_u32 bytes, rk_u32 member = 0, rk_u32 members = 1) {
    constexpr rk_u32 LINE = 128;
#pragma unroll 1
    for (rk_u32 at = (member * blockDim.x + threadIdx.x) * LINE; at < bytes;
         at += members * blockDim.x * LINE)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
}

/* Programmatic dependent launch: from sm_90 on, a kernel can start while the one before it runs,
 * which hides the launch's latency. */
RK_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

RK_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Does both. */
RK_DEVICE void wait_for_earlier_kernels() {
    let_next_kernel_start();
    await_earlier_kernels();
}

RK_DEVICE rk_u32 shared_address(const void *pointer) {
    return (rk_u32)__cvta_generic_to_shared(pointer);
}

/* Returns the same shared variable, with its address held in a register. Otherwise the compiler
 * recomputes the address from a slow special register in each step that uses it. The shuffle hides
 * where the address came from. */
template <class T>
RK_DEVICE T &in_register(T &shared) {
    rk_u32 address = shared_address(&shared);
    asm volatile("" : "+r"(address));
    return *(T *)__cvta_shared_to_generic(__shfl_sync(ALL_LANES, address, 0));
}

/* An optimisation barrier: the compiler can neither precompute nor keep anything that it derives
 * from `value`. Doing so for each of a thread's items would spill registers. */
template <class T>
RK_DEVICE void forget(T &value) {
    if constexpr (sizeof(T) == 8)
        asm volatile("" : "+l"(value));
    else
        asm volatile("" : "+r"(value));
}

/* For loops that stride over the grid. */
RK_DEVICE rk_u64 grid_thread() {
    return (rk_u64)blockIdx.x * blockDim.x + threadIdx.x;
}

RK_DEVICE rk_u64 grid_threads() {
    return (rk_u64)gridDim.x * blockDim.x;
}

RK_DEVICE rk_u64 clamped(long long given, rk_u64 most) {
    return given < 0 ? 0 : lesser((rk_u64)given, most);
}

struct Span {
    rk_u64 first, length;
};

/* The span is always in bounds and no longer than `longest`, even if the offsets are invalid. */
RK_DEVICE Span row_span(const rk_rows &rows, rk_u64 row) {
    if (!rows.offsets)
        return {row * rows.stride, rows.length};
    rk_u64 first = clamped(rows.offsets[row], rows.length);
    rk_u64 end = greater(first, clamped(rows.offsets[row + 1], rows.length));
    return {first, lesser(end - first, rows.longest)};
}

/* A carried value of any size. */
struct Value {
    rk_u64 low, high;
};

RK_DEVICE Value load_value(const rk_job &job, rk_u64 at) {
    const rk_u64 *words = (const rk_u64 *)job.values;
    switch (job.value_bytes) {
    case 1:
        return {((const rk_u8 *)job.values)[at], 0};
    case 2:
        return {((const rk_u16 *)job.values)[at], 0};
    case 4:
        return {((const rk_u32 *)job.values)[at], 0};
    case 8:
        return {words[at], 0};
    default:
        return {words[2 * at], words[2 * at + 1]};
    }
}

RK_DEVICE void store_value(const rk_job &job, rk_u64 at, Value value) {
    rk_u64 *words = (rk_u64 *)job.out_values;
    switch (job.value_bytes) {
    case 1:
        ((rk_u8 *)job.out_values)[at] = (rk_u8)value.low;
        break;
    case 2:
        ((rk_u16 *)job.out_values)[at] = (rk_u16)value.low;
        break;
    case 4:
        ((rk_u32 *)job.out_values)[at] = (rk_u32)value.low;
        break;
    case 8:
        words[at] = value.low;
        break;
    default:
        words[2 * at] = value.low;
        words[2 * at + 1] = value.high;
    }
}

/* One element of each output. */
template <class Key>
struct Result {
    Key key;
    long long index;
    Value value;
};

template <class Key>
RK_DEVICE void store_result(const rk_job &job, rk_u64 at, const Result<Key> &result) {
    if (job.out_keys)
        ((Key *)job.out_keys)[at] = result.key;
    if (job.out_indices && job.index_bytes == sizeof(int))
        ((int *)job.out_indices)[at] = (int)result.index;
    else if (job.out_indices)
        ((long long *)job.out_indices)[at] = result.index;
    if (job.out_values)
        store_value(job, at, result.value);
}

/* The result for element `index` of the row that starts at `first`, whose key is known. */
template <class Key>
RK_DEVICE Result<Key> result_with(const rk_job &job, rk_u64 first, rk_u64 index, Key key) {
    return {key, (long long)index, job.out_values ? load_value(job, first + index) : Value{}};
}

template <class Key>
RK_DEVICE Result<Key> result_at(const rk_job &job, rk_u64 first, rk_u64 index) {
    Key key = job.out_keys ? ((const Key *)job.keys)[first + index] : Key{};
    return result_with(job, first, index, key);
}

} // namespace rk
#endif
