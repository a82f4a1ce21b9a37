/* One block cuts some keys down to the row's k best, orders them if asked to, and writes them. The
 * block route does so with the whole row, and the sieve route with a list of candidates.
 *
 * Once the crossing is narrow, the keys up to it are placed in slots, bin by bin. So only the keys
 * of the crossing are compared to find the winners, and only those of one bin to sort them. */
#ifndef RK_CUDA_TOPK_CUT_CUH
#define RK_CUDA_TOPK_CUT_CUH

#include "kernels/cuda/topk/ties.cuh"

namespace rk {

template <class Key>
constexpr rk_u32 MOST_CUT_THREADS = sizeof(Key) > 4 ? RK_CUT_THREADS / 2 : RK_CUT_THREADS;

/* Room for about KEYS keys in each thread, or half as many of 64 bits. */
template <class Key, rk_u32 KEYS>
using HeldForCut = Held<Key, (KEYS - 1) / KeyVector<Key>::KEYS / (sizeof(Key) > 4 ? 2 : 1) + 1>;

template <class Key>
class Cut {
    using Entry = EntryOf<Key>;

  public:
    /* `keys` are at least k, and include the winners. */
    RK_DEVICE Cut(const TopkRow<Key> &row, const rk_cutting &how, Room room, const Keys<Key> &keys,
                  const Scorer<Key> &scorer)
        : row(row), how(how), room(room), k((rk_u32)row.k), starts(room.bins()),
          slots(room.at<rk_u32>(how.slots_at)), entries(room.at<Entry>(how.entries_at)),
          narrower(room, keys, scorer, row.job.prefer_larger) {}

    /* `held` has the keys if it has room for them, and otherwise as many as fit. If `has_bins`,
     * they are empty and `by_score` suits the keys. IS_ROW promises that they are not a list. */
    template <bool IS_ROW, class Held>
    RK_DEVICE void run(const Held &held, bool has_bins = false, ScoreBins by_score = {}) {
        /* 1. Count the keys, and place those that may win. */
        if (!has_bins)
            by_score = narrower.likely_bins(held, k);
        const bool is_held = held.has_room_for(narrower.keys);
        if (__builtin_expect(is_held, true))
            narrower.count(held, by_score, k);
        else
            narrower.count(narrower.keys, by_score, k);
        bool sorts_by_bins = !narrower.is_crowded;
        if (__builtin_expect(is_held && is_narrow(narrower.crossing), true))
            place(held, by_score);
        else if (IS_ROW && is_held && place_among_ties(held, by_score))
            sorts_by_bins = false;
        else
            sorts_by_bins &= place_from_memory(by_score);
        let_next_kernel_start();

        /* 2. Choose the winners of the crossing. */
        if (how.writes_bare_indices)
            return write_bare_indices();
        if (narrower.crossing.through > k) {
            rank_crossing(Nothing{}, [&](rk_u32 place, rk_u32 at, Entry) { slots[place] = at; });
            __syncthreads(); /* the first k slots hold the winners */
        }

        /* 3. Sort and write them. */
        if (how.sorted) {
            make_entries();
            if (sorts_by_bins)
                sort_within_bins(by_score);
            else
                sort_by_network();
        }
        write();
    }

    /* In place of run(), for a row that needs no cutting. */
    static RK_DEVICE bool writes_as_it_is(const TopkRow<Key> &row, const rk_cutting &how) {
        if (__builtin_expect(row.k && ((rk_u32)row.k < (rk_u32)row.span.length || how.sorted),
                             true))
            return false;
        row.write_each([](rk_u32 place) { return place; },
                       [&](rk_u32 place) { return row.keys()[place]; });
        return true;
    }

  private:
    const TopkRow<Key> &row;
    const rk_cutting &how;
    const Room room;
    const rk_u32 k;
    rk_u32 *const starts;
    /* Where each winner lies among the keys, or once they are sorted, among the entries. There are
     * k + most_ties() slots, and as many entries as either of those if they are needed. */
    rk_u32 *const slots;
    Entry *const entries;
    Narrower<Key> narrower;

    static RK_DEVICE bool is_narrow(Crossing crossing) {
        return crossing.through - crossing.before <= Narrower<Key>::most_ties();
    }

    template <class Use>
    static RK_DEVICE void for_each_below(rk_u32 count, Use use) {
#pragma unroll 1
        for (rk_u32 i = threadIdx.x; i < count; i += blockDim.x)
            use(i);
    }

    /* Another block may have listed the index, after reading another length. */
    RK_DEVICE rk_u32 within_row(rk_u32 index) const {
        return lesser(index, (rk_u32)row.span.length - 1);
    }

    RK_DEVICE rk_u32 index_of(rk_u32 at) const {
        return within_row(narrower.keys.index(at));
    }

    /* Gives a slot to each key up to the crossing, which moves each bin's start to its end. The
     * other keys add to a later bin, a different one in each lane, since that costs less than a
     * branch. */
    template <class Source, class Bins>
    RK_DEVICE void place(const Source &source, const Bins &by) const {
        const rk_u32 end = lesser(narrower.crossing.through, k + narrower.most_ties());
        const rk_u32 spare = narrower.crossing.bin + 1 + lane();
        narrower.for_each_bin(source, by, [&](const auto &bins, rk_u32 at) {
            constexpr rk_u32 COUNT = sizeof bins / sizeof *bins;
            rk_u32 taken[COUNT];
            each_of<COUNT>(
                COUNT, [&](rk_u32 i) { taken[i] = atomicAdd(&starts[lesser(bins[i], spare)], 1); });
            each_of<COUNT>(COUNT, [&](rk_u32 i) {
                if (taken[i] < end)
                    slots[taken[i]] = at + i;
            });
        });
        __syncthreads(); /* the slots are filled */
    }

    /* Returns whether it did, which leaves no crossing to rank. */
    template <class Held>
    RK_DEVICE bool place_among_ties(const Held &held, const ScoreBins &by_score) {
        if (!TieBreaker<Key>(room, narrower, row.job.prefer_larger).place(held, by_score, k, slots))
            return false;
        narrower.crossing.before = narrower.crossing.through = k;
        __syncthreads(); /* the slots are filled */
        return true;
    }

    /* Returns whether `by_score` sufficed. Keys in memory may change between the passes and leave
     * slots unfilled, so those start as zeros. */
    RK_DEVICE bool place_from_memory(const ScoreBins &by_score) {
        for_each_below(k + narrower.most_ties(), [&](rk_u32 place) { slots[place] = 0; });
        __syncthreads(); /* the zeros are written before any slot is filled */
        const bool suffices = is_narrow(narrower.crossing);
        if (suffices)
            place(narrower.keys, by_score);
        else
            narrower.narrow(by_score, k, (rk_u32)row.span.length, is_narrow,
                            [&](const auto &bins) { place(narrower.keys, bins); });
        return suffices;
    }

    /* Calls use(place, at, entry) for each key of the crossing, and before that meanwhile(). Each
     * key gets a few neighbouring threads, which together count the entries that are greater. */
    template <class Meanwhile, class Use>
    RK_DEVICE void rank_crossing(Meanwhile meanwhile, Use use) const {
        constexpr rk_u32 MOST_SHARERS_LOG2 = 3;
        const Crossing crossing = narrower.crossing;
        const rk_u32 count = lesser(crossing.through - crossing.before, narrower.most_ties());
        const rk_u32 sharers_log2 =
            lesser(bit_width(blockDim.x - 1) - bit_width(count - 1), MOST_SHARERS_LOG2);
        const rk_u32 member = threadIdx.x >> sharers_log2, sharers = 1 << sharers_log2;
        const rk_u32 share = threadIdx.x & (sharers - 1);
        const bool leads = member < count && share == 0;
        const rk_u32 at = slots[crossing.before + lesser(member, count - 1)];
        const Entry mine = narrower.entry_at(at);
        meanwhile();
        if (leads)
            entries[member] = mine;
        __syncthreads(); /* the entries are written, and the slots are read */
        if (warp() * RK_WARP >> sharers_log2 >= count)
            return;
        rk_u32 ahead = count_greater(share, count, sharers, entries[lesser(member, count - 1)]);
#pragma unroll
        for (rk_u32 step = 1; step < 1 << MOST_SHARERS_LOG2; step *= 2) {
            const rk_u32 theirs = __shfl_xor_sync(ALL_LANES, ahead, step);
            ahead += step < sharers ? theirs : 0;
        }
        if (leads)
            use(crossing.before + ahead, at, mine);
    }

    /* Among the entries from `first` to `end`, `step` apart. */
    RK_DEVICE rk_u32 count_greater(rk_u32 first, rk_u32 end, rk_u32 step, Entry than) const {
        rk_u32 count = 0;
#pragma unroll 1
        for (; first < end; first += 4 * step)
            each_of<4>(4, [&](rk_u32 i) {
                count += (first + i * step < end ? entries[first + i * step] : 0) > than;
            });
        return count;
    }

    /* Equal winners are written in input order, whichever of the ties were to win. */
    RK_DEVICE void make_entries() const {
        const rk_u32 reflip = tag_flip(row.job.prefer_larger) ^ tag_flip(false);
        for_each_in_block<2>(
            k, [&](rk_u32 place) { return narrower.entry_at(slots[place]); },
            [&](rk_u32 place, Entry entry) { entries[place] = entry ^ reflip; });
        __syncthreads(); /* the entries are written, and the slots are read */
    }

    /* A key that has changed may claim another's place, so write() clamps what it finds there. */
    RK_DEVICE void sort_within_bins(const ScoreBins &by_score) const {
        for_each_below(k, [&](rk_u32 place) {
            const Entry mine = entries[place];
            const rk_u32 bin = by_score.of(narrower.scorer.score_of_rank(entry_rank<Key>(mine)));
            const rk_u32 first = bin ? starts[bin - 1] : 0, end = lesser(starts[bin], k);
            slots[lesser(first + count_greater(first, end, 1, mine), k)] = place;
        });
        __syncthreads(); /* the order is written */
    }

    /* A bitonic sort in which every comparison has the same direction, so that the missing entries
     * past the last can be left out. */
    RK_DEVICE void sort_by_network() const {
        for_each_below(k, [&](rk_u32 place) { slots[place] = place; });
#pragma unroll 1
        for (rk_u32 half = 1; half == 1 || half < k; half *= 2) {
#pragma unroll 1
            for (rk_u32 step = half; step; step /= 2) {
#pragma unroll 1
                for (rk_u32 pair = threadIdx.x;; pair += blockDim.x) {
                    const rk_u32 low = pair + (pair & ~(step - 1));
                    const rk_u32 high = low ^ (step == half ? 2 * half - 1 : step);
                    if (low >= k)
                        break;
                    if (high < k && entries[low] < entries[high]) {
                        const Entry lesser_entry = entries[low];
                        entries[low] = entries[high], entries[high] = lesser_entry;
                    }
                }
                __syncthreads(); /* this step's exchanges are done */
            }
        }
    }

    /* The slots are written while the crossing is ranked, and its winners then take their places.
     */
    RK_DEVICE void write_bare_indices() const {
        rk_u32 *out = (rk_u32 *)row.job.io.out_indices + row.row * row.job.width;
        forget(out);
        auto write_slots = [&] {
            const rk_u32 quads = (rk_u64)out % sizeof(uint4) ? 0 : k / 4;
            for_each_below(quads, [&](rk_u32 quad) {
                const uint4 at = ((const uint4 *)slots)[quad];
                __stwb((uint4 *)out + quad,
                       {index_of(at.x), index_of(at.y), index_of(at.z), index_of(at.w)});
            });
#pragma unroll 1
            for (rk_u64 place = 4 * quads + threadIdx.x; place < row.job.width; place += blockDim.x)
                __stwb(out + place, place < k ? index_of(slots[place]) : ~0u);
        };
        if (narrower.crossing.through == k)
            return write_slots();
        rank_crossing(write_slots, [&](rk_u32 place, rk_u32, Entry entry) {
            if (place < k)
                __stwb(out + place, within_row((rk_u32)entry ^ tag_flip(row.job.prefer_larger)));
        });
    }

    RK_DEVICE void write() const {
        const rk_key_order order = narrower.scorer.order;
        auto entry_at = [&](rk_u32 place) { return entries[lesser(slots[place], k - 1)]; };
        auto index_at = [&](rk_u32 place) {
            return how.sorted ? within_row(~(rk_u32)entry_at(place)) : index_of(slots[place]);
        };
        row.write_each(index_at, [&](rk_u32 place) {
            if (!how.sorted)
                return narrower.keys.first[slots[place]];
            const Key rank = entry_rank<Key>(entry_at(place));
            return is_shared(order, rank) ? row.keys()[index_at(place)] : key_of(order, rank);
        });
    }
};

/* A small job waits for memory more than it uses it. So its rows are on their way to L2 before
 * their lengths are known. This block is `member` of the `members` that share the row. */
template <class Key>
RK_DEVICE void prefetch_row(const rk_topk_job &job, const rk_cutting &how, rk_u64 row,
                            rk_u32 member = 0, rk_u32 members = 1) {
    if (how.prefetched)
        prefetch((const char *)((const Key *)job.io.keys + row * job.io.rows.stride),
                 how.prefetched, member, members);
}

/* The block route: one block cuts the whole of a row. The grid's y axis continues its x axis. */
template <class Key, rk_u64 KNOWN>
__global__ void __launch_bounds__(MOST_CUT_THREADS<Key>, 1)
    topk_block(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_cutting how) {
    const rk_u64 number = (rk_u64)blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= job.io.rows.count)
        return;
    prefetch_row<Key>(job, how, number);
    await_earlier_kernels();
    const Room room;
    const TopkRow<Key> row(job, number, room.window());
    if (Cut<Key>::writes_as_it_is(row, how))
        return;
    const auto keys = Keys<Key>::row(row.keys(), (rk_u32)row.span.length);
    HeldForCut<Key, RK_CUT_HELD_KEYS> held;
    held.load(keys);
    Cut<Key>(row, how, room, keys, {known_order<KNOWN>(job.io.order), keys.first})
        .template run<true>(held);
}

} // namespace rk
#endif
