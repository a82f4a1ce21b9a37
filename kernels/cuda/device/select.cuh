/* One block selects the k greatest entries of a stream into shared memory: bound, filter, rank.
 *
 * Deal any entries into more than k groups. The k-th greatest of the groups' maxima has k entries
 * at or above it, so nothing below it can win, and on ordinary data few more than k pass it. That
 * one step bounds a tile of keys before it is filtered, and trims the shortlist of those that
 * passed. As entries are distinct, a trim always drops whole groups, so repeating it is also the
 * exact fallback for any data.
 *
 * The entries come from a Source, which has:
 *
 *     Entry, Vector, KEYS       a Vector holds KEYS keys, a power of two
 *     load(position)            the vector that starts there; each is asked for once
 *     entry(vector, position, i)    of its i-th key, or 0 if there is none
 *     ceiling(vector, position)     its greatest entry with the low log2(KEYS) bits set, or 0
 */
#ifndef RK_CUDA_SELECT_CUH
#define RK_CUDA_SELECT_CUH

#include "kernels/cuda/device/entry.cuh"

namespace rk {

/* A Selector's shared memory. */
template <class Entry>
struct Shortlist {
    static constexpr rk_u32 CAPACITY = RK_SHORTLIST_BYTES / sizeof(Entry);
    Entry entries[CAPACITY];
    Entry best[RK_SELECT_THREADS]; /* maxima while bounding; in the end, the winners */
    Entry bound;
    rk_u32 claimed; /* slots ever claimed: never reset, which saves a trim one barrier */
};

template <class Entry>
struct Winners {
    const Entry *entries; /* in shared memory, greatest first */
    rk_u32 count;
};

/* Every thread of a block of RK_SELECT_THREADS makes the same calls with the same arguments. */
template <class Entry>
class Selector {
  public:
    static constexpr rk_u32 CAPACITY = Shortlist<Entry>::CAPACITY;

    RK_DEVICE Selector(Shortlist<Entry> &list, const rk_selection &how, rk_u32 k)
        : list(list), how(how), k(greater(k, 1u)) {
        if (threadIdx.x == 0) {
            list.bound = bound;
            list.claimed = 0;
        }
        __syncthreads(); /* the list is empty before anything is added */
    }

    /* Considers the positions from `begin`, where a vector starts, to `end`. */
    template <class Source>
    RK_DEVICE void scan(const Source &source, rk_u32 begin, rk_u32 end) {
        constexpr rk_u32 TILE = VECTORS * THREADS * Source::KEYS;
        Tile<Source> tile, next;
        tile.load(source, begin, end);
        bool rising = how.bound_tiles;
        for (rk_u32 start = begin; start < end; start += TILE) {
            next.load(source, start + TILE, end);

            Entry ceilings[VECTORS], top = 0;
#pragma unroll
            for (rk_u32 v = 0; v < VECTORS; v++) {
                rk_u32 position = tile.position(start, v);
                ceilings[v] = position < end ? source.ceiling(tile.vectors[v], position) : 0;
                top = greater(top, ceilings[v]);
            }
            /* Past the first tile, a tile's own bound pays only while the keys keep rising. */
            if (rising)
                rising = raise_bound(top & ~(Entry)(Source::KEYS - 1)) && start != begin;

            rk_u32 pending = 0;
#pragma unroll
            for (rk_u32 v = 0; v < VECTORS; v++)
                pending |= (rk_u32)(ceilings[v] >= bound) << v;
            while (__syncthreads_or(admit(source, tile, start, pending) > how.crowded)) {
                bool overflowed = size() > CAPACITY;
                trim(list.entries, lesser(size(), CAPACITY));
                if (!overflowed)
                    break;
                rising = how.bound_tiles;
            }
            tile = next;
        }
        if (size() > how.quota)
            trim(list.entries, size());
    }

    /* Writes `how.quota` entries, padded with 0, among which are the k greatest. */
    RK_DEVICE void hand_over(Entry *to) const {
        if (threadIdx.x < how.quota)
            to[threadIdx.x] = threadIdx.x < size() ? list.entries[threadIdx.x] : 0;
    }

    /* Replaces the shortlist with at most `how.quota` of `count` <= CAPACITY entries, among which
     * are their k greatest. */
    RK_DEVICE void trim(const Entry *from, rk_u32 count) {
        while (trim_once(from, count)) {
            from = list.entries;
            count = size();
        }
    }

    RK_DEVICE Winners<Entry> finish() {
        rk_u32 count = size();
        Placed placed = place(list.entries, count);
        if (placed.place < k)
            list.best[placed.place] = placed.entry;
        __syncthreads(); /* the winners are in place before anyone reads them */
        return {list.best, lesser(count, k)};
    }

  private:
    static constexpr rk_u32 THREADS = RK_SELECT_THREADS, VECTORS = RK_SELECT_VECTORS;

    Shortlist<Entry> &list;
    const rk_selection &how;
    const rk_u32 k;
    Entry bound = 1;     /* nothing less can win */
    rk_u32 recycled = 0; /* list.claimed when the list was last emptied */

    /* One thread's share of the keys that the block holds in registers. */
    template <class Source>
    struct Tile {
        typename Source::Vector vectors[VECTORS];

        static RK_DEVICE rk_u32 position(rk_u32 start, rk_u32 v) {
            return start + (v * THREADS + threadIdx.x) * Source::KEYS;
        }

        RK_DEVICE void load(const Source &source, rk_u32 start, rk_u32 end) {
#pragma unroll
            for (rk_u32 v = 0; v < VECTORS; v++)
                if (position(start, v) < end)
                    vectors[v] = source.load(position(start, v));
        }

        /* Indexing by a variable would move the vectors to local memory. */
        RK_DEVICE typename Source::Vector pick(rk_u32 wanted) const {
            typename Source::Vector picked = vectors[0];
#pragma unroll
            for (rk_u32 v = 1; v < VECTORS; v++)
                if (v == wanted)
                    picked = vectors[v];
            return picked;
        }
    };

    struct Placed {
        Entry entry;
        rk_u32 place; /* how many are greater; ~0 in a thread that has no entry */
    };

    /* Valid from the barrier after the last claim to the next claim. */
    RK_DEVICE rk_u32 size() const {
        return list.claimed - recycled;
    }

    /* Ranks `count` <= THREADS entries by counting, with a team of lanes for each. */
    static RK_DEVICE Placed place(const Entry *entries, rk_u32 count) {
        rk_u32 teams_log2 = 32 - __clz(greater<rk_u32>(count, RK_WARP) - 1);
        rk_u32 team_size = THREADS >> teams_log2, team = (threadIdx.x << teams_log2) / THREADS;
        rk_u32 member = threadIdx.x & (team_size - 1), ahead = 0;
        Entry entry = 0;
        if (team < count) {
            entry = entries[team];
#pragma unroll 8
            for (rk_u32 i = member; i < count; i += team_size)
                ahead += entries[i] > entry;
        }
        for (rk_u32 step = 1; step < team_size; step *= 2)
            ahead += __shfl_xor_sync(ALL_LANES, ahead, step);
        return {entry, team < count && member == 0 ? ahead : ~0u};
    }

    /* Each thread names a different key by its entry, or by a little less. Neighbours go to
     * different groups, since large keys tend to lie together. Returns whether the bound rose. */
    RK_DEVICE bool raise_bound(Entry mine) {
        list.best[threadIdx.x] = mine;
        __syncthreads(); /* every thread's maximum, before the groups' */
        if (threadIdx.x < how.groups) {
#pragma unroll 8
            for (rk_u32 i = threadIdx.x + how.groups; i < THREADS; i += how.groups)
                mine = greater(mine, list.best[i]);
            list.best[threadIdx.x] = mine;
        }
        __syncthreads(); /* the groups' maxima, before they are ranked */
        Placed placed = place(list.best, how.groups);
        if (placed.place == k - 1 && placed.entry > bound)
            list.bound = placed.entry;
        __syncthreads(); /* the bound, before it is read */
        Entry before = bound;
        bound = list.bound;
        return bound > before;
    }

    /* Adds all the entries that reach the bound, or none if they do not fit. Returns where they
     * end in the list, or 0 if there are none. */
    template <rk_u32 COUNT>
    RK_DEVICE rk_u32 append(const Entry (&entries)[COUNT]) {
        rk_u32 passed = 0;
#pragma unroll
        for (Entry entry : entries)
            passed += entry >= bound;
        if (!passed)
            return 0;
        rk_u32 slot = atomicAdd(&list.claimed, passed) - recycled, end = slot + passed;
        if (end <= CAPACITY) {
#pragma unroll
            for (Entry entry : entries)
                if (entry >= bound)
                    list.entries[slot++] = entry;
        } else {
#pragma unroll 1
            while (slot < CAPACITY)
                list.entries[slot++] = 0;
        }
        return end;
    }

    /* Appends from the vectors whose bits are set in `pending`, and clears the bits of those that
     * fitted. Returns where the last entries end. */
    template <class Source>
    RK_DEVICE rk_u32 admit(const Source &source, const Tile<Source> &tile, rk_u32 start,
                           rk_u32 &pending) {
        rk_u32 end = 0;
        for (; pending; pending &= pending - 1) {
            rk_u32 v = __ffs(pending) - 1;
            typename Source::Vector vector = tile.pick(v);
            Entry entries[Source::KEYS];
#pragma unroll
            for (rk_u32 i = 0; i < Source::KEYS; i++)
                entries[i] = source.entry(vector, tile.position(start, v), i);
            end = greater(end, append(entries));
            if (end > CAPACITY)
                break;
        }
        return end;
    }

    /* Returns whether more than the quota are left. */
    RK_DEVICE bool trim_once(const Entry *from, rk_u32 count) {
        Entry held[CAPACITY / THREADS], top = 0;
#pragma unroll
        for (rk_u32 i = 0; i < CAPACITY / THREADS; i++) {
            rk_u32 slot = i * THREADS + threadIdx.x;
            held[i] = slot < count ? from[slot] : 0;
            top = greater(top, held[i]);
        }
        recycled = list.claimed;
        raise_bound(top); /* whose barriers also put those reads before the writes below */
        return __syncthreads_or(append(held) > how.quota);
    }
};

} // namespace rk
#endif
