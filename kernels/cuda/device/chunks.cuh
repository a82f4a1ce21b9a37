/* Picking keys out of a long row in their input order. Each warp owns one contiguous chunk. A first
 * kernel tallies the chunks, and a second learns from that where each chunk's keys belong. */
#ifndef RK_CUDA_CHUNKS_CUH
#define RK_CUDA_CHUNKS_CUH

#include "kernels/cuda/device/entry.cuh"

namespace rk {

/* The chunk of this warp. The blocks of the grid's y axis share a row. */
struct Chunk {
    rk_u32 number, count;
    rk_u64 begin, end;

    RK_DEVICE explicit Chunk(rk_u64 length)
        : number(blockIdx.y * RK_WARPS + threadIdx.x / RK_WARP), count(gridDim.y * RK_WARPS) {
        rk_u64 size = (length / count / RK_WARP + 1) * RK_WARP;
        begin = lesser(number * size, length);
        end = lesser(begin + size, length);
    }

    /* Calls visit(index, key, inside) in every lane at once, for 32 keys at a time, in order. */
    template <class Key, class Visit>
    RK_DEVICE void for_each(const Key *keys, Visit visit) const {
        constexpr rk_u32 LOADS = 8;
        for (rk_u64 start = begin; start < end; start += LOADS * RK_WARP) {
            rk_u32 left = (rk_u32)lesser<rk_u64>(end - start, LOADS * RK_WARP);
            Key held[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                held[i] = i * RK_WARP + lane() < left ? keys[start + lane() + i * RK_WARP] : 0;
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                visit(start + lane() + i * RK_WARP, held[i], i * RK_WARP + lane() < left);
        }
    }
};

/* The sum over the lanes, in every lane. */
RK_DEVICE rk_tally warp_total(rk_tally tally) {
    for (rk_u32 step = 1; step < RK_WARP; step *= 2)
        for (rk_u64 &count : tally.of)
            count += __shfl_xor_sync(ALL_LANES, count, step);
    return tally;
}

/* The sum of the first `count` tallies, in every lane. */
RK_DEVICE rk_tally sum_tallies(const rk_tally *tallies, rk_u32 count) {
    rk_tally sum = {};
#pragma unroll 8
    for (rk_u32 i = lane(); i < count; i += RK_WARP) {
        sum.of[0] += tallies[i].of[0];
        sum.of[1] += tallies[i].of[1];
    }
    return warp_total(sum);
}

/* Returns how many members of a class precede this lane's key, and counts the warp's in `seen`. */
RK_DEVICE rk_u64 count_before(rk_u64 &seen, bool member) {
    rk_u32 members = __ballot_sync(ALL_LANES, member);
    rk_u64 before = seen + __popc(members & ((1u << lane()) - 1));
    seen += __popc(members);
    return before;
}

} // namespace rk
#endif
