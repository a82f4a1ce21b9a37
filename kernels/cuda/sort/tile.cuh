/* Loading and storing one block's tile of a sort. The keys are loaded into registers as ranks, and
 * the caller gives each a place. They are then staged in shared memory in that order and written
 * out, as are their indices and values. */
#ifndef RK_CUDA_SORT_TILE_CUH
#define RK_CUDA_SORT_TILE_CUH

#include "kernels/cuda/device/entry.cuh"
#include "kernels/cuda/device/items.cuh"
#include "kernels/cuda/sort/job.h"

namespace rk {

template <class Key>
constexpr rk_u32 KEY_PLANES = sizeof(WideRank<Key>) / sizeof(rk_u32);

RK_DEVICE void store_word(const rk_words &to, rk_u64 at, rk_u32 word) {
    char *address = to.base + at * to.stride;
    if (to.bytes == 4)
        *(rk_u32 *)address = word;
    else if (to.bytes == 8)
        *(rk_u64 *)address = word;
    else if (to.bytes == 2)
        *(rk_u16 *)address = (rk_u16)word;
    else
        *(rk_u8 *)address = (rk_u8)word;
}

/* Prefetches one plane of `count` elements into L2. */
RK_DEVICE void prefetch_plane(const rk_words &from, rk_u64 first, rk_u32 count) {
    if (from.base)
        prefetch(from.base + first * from.stride, count * from.stride);
}

template <class Key, rk_u32 THREADS, rk_u32 CAPACITY>
struct SortTile : Items<WideRank<Key>, THREADS, CAPACITY> {
    using Rank = WideRank<Key>;
    using Base = Items<Rank, THREADS, CAPACITY>;
    using Base::count, Base::each, Base::ITEMS, Base::places, Base::position, Base::ranks;

    const rk_sort_job &job;
    const rk_u32 side;
    const rk_u64 first;

    RK_DEVICE SortTile(const rk_sort_job &job, rk_u32 side, rk_u64 first, rk_u32 count)
        : Base(count), job(job), side(side), first(first) {}

    RK_DEVICE void load() {
        load_plane<Key>(ranks, job.planes[0][side].base, sizeof(Key));
    }

    RK_DEVICE void drop() {
#pragma unroll
        for (Rank &rank : ranks)
            rank = 0;
    }

    /* Turns the loaded keys into ranks. Returns whether this thread is lossy: it has a -0.0 or a
     * NaN, which cannot be rebuilt from its rank. */
    RK_DEVICE bool make_ranks() {
        bool lossy = false;
        if (job.order.infinity)
            each([&](rk_u32 i) {
                Key key = (Key)ranks[i];
                lossy |= key == SIGN<Key> || (Key)(key & ~SIGN<Key>) > (Key)job.order.infinity;
                ranks[i] = rank_of(job.order, key);
            });
        else
            each([&](rk_u32 i) { ranks[i] ^= (Key)job.order.flip; });
        return lossy;
    }

    /* walk(use) calls use(place, position) for each staged element. */
    template <class Walk>
    RK_DEVICE void write_keys(const Rank *staged, rk_u32 to, Walk walk) const {
        Key *keys = (Key *)job.planes[0][to].base;
        if (keys && job.order.infinity)
            walk(
                [&](rk_u32 place, rk_u64 at) { keys[at] = key_of(job.order, (Key)staged[place]); });
        else if (keys)
            walk(
                [&](rk_u32 place, rk_u64 at) { keys[at] = (Key)(staged[place] ^ job.order.flip); });
    }

    /* Moves the indices and values to side `to`, and the keys too if they are `lossy`. Each plane
     * is read in full before it is written, so `to` may be the side that they come from.
     * each_side(write) calls write(side, walk) for `to`, and for any other side that gets some. */
    template <class EachSide>
    RK_DEVICE void move_planes(rk_u32 *staged, rk_u64 row_first, bool lossy, rk_u32 to,
                               EachSide each_side) {
#pragma unroll 1
        for (rk_u32 plane = lossy ? 0 : KEY_PLANES<Key>; plane < job.plane_count; plane++) {
            const rk_words &from = job.planes[plane][side];
            if (!job.planes[plane][to].base)
                continue;
            rk_u32 words[ITEMS] = {};
            if (!from.base && !from.stride)
                each([&](rk_u32 i) { words[i] = (rk_u32)(first - row_first) + position(i); });
            else if (!from.base)
                each([&](rk_u32 i) {
                    words[i] = (rk_u32)((first - row_first + position(i)) >> 32);
                });
            else if (from.stride == 4)
                load_plane<rk_u32>(words, from.base, 4);
            else if (from.stride == 2)
                load_plane<rk_u16>(words, from.base, 2);
            else if (from.stride == 1)
                load_plane<rk_u8>(words, from.base, 1);
            else
                load_plane<rk_u32>(words, from.base, from.stride);
            __syncthreads(); /* what was staged before has been written out */
            each([&](rk_u32 i) { staged[places[i]] = words[i]; });
            __syncthreads();
            each_side([&](rk_u32 target, auto walk) {
                write_plane(staged, job.planes[plane][target], walk);
            });
        }
    }

  private:
    template <class Walk>
    static RK_DEVICE void write_plane(const rk_u32 *staged, const rk_words &into, Walk walk) {
        char *const base = into.base;
        if (!base)
            return;
        if (into.stride == 4)
            walk([&](rk_u32 place, rk_u64 at) { ((rk_u32 *)base)[at] = staged[place]; });
        else if (into.bytes == 8)
            walk([&](rk_u32 place, rk_u64 at) { ((rk_u64 *)base)[at] = staged[place]; });
        else
            walk([&](rk_u32 place, rk_u64 at) { store_word(into, at, staged[place]); });
    }

    template <class Word, class T>
    RK_DEVICE void load_plane(T (&items)[ITEMS], const char *base, rk_u32 stride) {
        const char *mine = base + (first + position(0)) * stride;
        const int left = this->keys_left();
        each([&](rk_u32 i) {
            if ((int)(i * RK_WARP) < left)
                items[i] = *(const Word *)mine;
            mine += RK_WARP * stride;
        });
    }
};

} // namespace rk
#endif
