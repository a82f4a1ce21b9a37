/* Entries: a rank and a position packed into one integer, so that no two keys of a row
 * compare equal and one comparison settles both the order and the tie. */
#ifndef RK_CUDA_ENTRY_CUH
#define RK_CUDA_ENTRY_CUH

#include "kernels/cuda/device/ranks.cuh"

namespace rk {

/* Like result_at(), but rebuilds the key from its rank. Only zeros and NaNs, whose ranks do not
 * determine their bits, are read again. */
template <class Key>
RK_DEVICE Result<Key> result_of(const rk_job &job, rk_u64 first, rk_u64 index, Key rank) {
    if (is_shared(job.order, rank))
        return result_at<Key>(job, first, index);
    return result_with(job, first, index, key_of(job.order, rank));
}

template <class Rank>
struct EntryFor {
    using Type = rk_u64;
};

template <>
struct EntryFor<rk_u64> {
    using Type = unsigned __int128;
};

/* An entry has the rank in its high bits, and a 32-bit tag for the position in its low bits. */
template <class Rank>
using EntryOf = typename EntryFor<Rank>::Type;

template <class Rank>
RK_DEVICE EntryOf<Rank> make_entry(Rank rank, rk_u32 tag) {
    return (EntryOf<Rank>)rank << 32 | tag;
}

template <class Rank>
RK_DEVICE Rank entry_rank(EntryOf<Rank> entry) {
    return (Rank)(entry >> 32);
}

/* The mask that turns a position below 2^31 into its tag, and back, by xor. The position that
 * should win a tie gets the greater tag. A tag always has its top bit set, so the entry 0 can mean
 * "none". */
RK_DEVICE rk_u32 tag_flip(bool prefer_larger) {
    return prefer_larger ? 0x80000000u : 0xffffffffu;
}

} // namespace rk
#endif
