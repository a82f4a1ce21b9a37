/* The first block of a cluster appends the other blocks' lists of keys and indices to its own.
 *
 * A read of another block's shared memory takes about as long as one from L2. So each list's likely
 * share is read at once, while the lengths are still on their way. */
#ifndef RK_CUDA_TOPK_JOIN_CUH
#define RK_CUDA_TOPK_JOIN_CUH

#include "kernels/cuda/device/team.cuh"

namespace rk {

/* Every thread of that block makes the same calls, and each list gets an equal number of them. */
template <class Key>
class Join {
  public:
    /* All blocks' lists lie at the same addresses, and `capacity` is a multiple of 4. */
    RK_DEVICE Join(Key *keys, rk_u32 *indices, rk_u32 capacity) : keys(keys), indices(indices) {
        rk_u32 blocks = gridDim.y;
        forget(blocks); /* or what follows is computed early, and spills registers */
        const rk_u32 blocks_log2 = bit_width(blocks) - 1;
        sharers = blockDim.x >> blocks_log2;
        source = threadIdx.x >> (bit_width(sharers) - 1);
        likely = source ? capacity >> blocks_log2 : 0;
        load(first_quad(), 0, likely);
    }

    /* Lane b has the length of list b, and all together fit. It ends with a barrier. */
    RK_DEVICE void finish(rk_u32 lengths) {
        const rk_u32 length = __shfl_sync(ALL_LANES, lengths, source);
        const rk_u32 start = __shfl_sync(ALL_LANES, warp_running_sum(lengths), source) - length;
        rk_u32 loaded = likely;
#pragma unroll 1
        for (rk_u32 first = first_quad(); source && first < length; first += AT_ONCE * step()) {
            load(first, loaded, length);
            loaded = 0;
            each_of<AT_ONCE * 4>(AT_ONCE * 4, [&](rk_u32 n) {
                const rk_u32 at = first + n / 4 * step() + n % 4;
                if (at < length) {
                    keys[start + at] = key_quads[n / 4].items[n % 4];
                    indices[start + at] = index_quads[n / 4].items[n % 4];
                }
            });
        }
        /* The list is whole. The vote waits for loads that were not needed after all, since their
         * block may exit soon. */
        rk_u32 loads = 0;
        each_of<AT_ONCE>(AT_ONCE, [&](rk_u32 i) {
            loads |= (rk_u32)key_quads[i].items[3] | index_quads[i].items[3];
        });
        __syncthreads_or((int)loads);
    }

  private:
    static constexpr rk_u32 AT_ONCE = 2;

    template <class T>
    struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : RK_VECTOR_BYTES) Quad {
        T items[4];
    };

    Key *const keys;
    rk_u32 *const indices;
    rk_u32 sharers, source, likely;
    Quad<Key> key_quads[AT_ONCE] = {};
    Quad<rk_u32> index_quads[AT_ONCE] = {};

    RK_DEVICE rk_u32 first_quad() const {
        return 4 * (threadIdx.x & (sharers - 1));
    }

    RK_DEVICE rk_u32 step() const {
        return 4 * sharers;
    }

    /* Loads this thread's quads from `first` on, if they start within [begin, end). */
    RK_DEVICE void load(rk_u32 first, rk_u32 begin, rk_u32 end) {
        each_of<AT_ONCE>(AT_ONCE, [&](rk_u32 i) {
            const rk_u32 at = first + i * step();
            if (begin <= at && at < end) {
                key_quads[i] = theirs(keys + at);
                index_quads[i] = theirs(indices + at);
            }
        });
    }

    template <class T>
    RK_DEVICE Quad<T> theirs(const T *ours) const {
#if __CUDA_ARCH__ >= 900
        ours = (const T *)__cluster_map_shared_rank(ours, source);
#endif
        return *(const Quad<T> *)ours;
    }
};

} // namespace rk
#endif
