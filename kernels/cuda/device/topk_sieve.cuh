/* Top-k for a k of thousands: guess, mark, cut.
 *
 * A sample gives a bar that somewhat more than k keys reach. The row's blocks read it once, and
 * mark those keys in a mask in the first block's shared memory. That block fetches them in input
 * order, cuts them to exactly k, and puts them in order if asked to. If the mask has too few or too
 * many, it narrows the whole row instead. A row that fits in a block's registers needs only the
 * cut. */
#ifndef RK_CUDA_TOPK_SIEVE_CUH
#define RK_CUDA_TOPK_SIEVE_CUH

#include "kernels/cuda/device/block_order.cuh"
#include "kernels/cuda/device/narrow.cuh"
#include "kernels/cuda/device/topk_row.cuh"

namespace rk {

template <class Key>
class Sieve {
    using Entry = EntryOf<Key>;
    using Rank = WideRank<Key>;
    static constexpr rk_u32 THREADS = RK_SELECT_THREADS, WARPS = THREADS / RK_WARP;
    static constexpr rk_u32 LOADS = sizeof(Key) > 4 ? 8 : 16, BATCH = LOADS * RK_WARP;
    static constexpr rk_u32 ITEMS = RK_SIEVE_CANDIDATES / THREADS;
    using Order = BlockOrder<Items<Rank, THREADS, RK_SIEVE_MAX_K>>;

  public:
    struct Shared {
        union {
            Entry winners[RK_SIEVE_MAX_K];
            typename Order::Shared ordering;
        };
        Narrower<Key> narrower;
        rk_u32 sums[WARPS], total;
    };

    /* `room` holds the candidates' indices, and then a bit for each key of the longest row, in
     * whole batches. */
    RK_DEVICE Sieve(const rk_topk_job &job, Shared &shared, rk_u32 *room)
        : row(job, blockIdx.x), shared(shared), candidates(room),
          mask(room + RK_SIEVE_CANDIDATES), entries{row.keys(), row.k ? (rk_u32)row.span.length : 0,
                                                    tag_flip(job.prefer_larger), job.io.order} {}

    RK_DEVICE void run(const rk_sieving &how) {
        const rk_u32 k = (rk_u32)row.k;
        const bool is_whole = !how.slice;
        rk_u32 count = entries.length;
        if (!is_whole) {
            mark_as_team(how, k);
            if (blockIdx.y > 0)
                return;
            count = list_candidates();
            if (__builtin_expect(count < k || count > RK_SIEVE_CANDIDATES || !how.trusts_guess,
                                 false))
                count = list_without_guessing(k);
        }
        count = cut(count, k, is_whole);
        if (how.sorted)
            put_in_order(count);
        row.write_as_they_are({shared.winners, count}, threadIdx.x, THREADS);
    }

  private:
    const TopkRow<Key> row;
    Shared &shared;
    rk_u32 *const candidates, *const mask;
    const RowEntries<Key> entries;

    RK_DEVICE void mark_as_team(const rk_sieving &how, rk_u32 k) const {
        const rk_u32 begin = blockIdx.y * how.slice,
                     end = lesser(begin + how.slice, entries.length);
        const bool in_cluster = gridDim.y > 1;
        if (in_cluster)
            Team::announce();
        Entry bar = 0;
        if (entries.length > RK_SIEVE_CANDIDATES)
            bar = shared.narrower.guess(entries, how.sample_loads, k, [&] {
                if (begin < end)
                    prefetch((const char *)(entries.keys + begin),
                             lesser<rk_u32>((end - begin) * sizeof(Key), how.ahead_bytes));
            });
        if (in_cluster)
            Team::await_all(); /* the first block is there to be written to */
        mark(begin, end, bar);
        if (in_cluster)
            Team::announce_writes();
        if (in_cluster && blockIdx.y == 0)
            Team::await_all();
    }

    /* The warps take batches in turn. Calls use(i, entry, inside) for the i-th 32 keys of each,
     * and then finish(start). */
    template <class Use, class Finish>
    RK_DEVICE void read(rk_u32 begin, rk_u32 end, Use use, Finish finish) const {
#pragma unroll 1
        for (rk_u32 start = begin + warp() * BATCH; start < end; start += WARPS * BATCH) {
            const Key *mine = entries.keys + start + lane();
            const int left = (int)(end - start - lane());
            Key keys[LOADS] = {};
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                if ((int)(i * RK_WARP) < left)
                    keys[i] = mine[i * RK_WARP];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                use(i, entries.of(keys[i], start + lane() + i * RK_WARP),
                    (int)(i * RK_WARP) < left);
            finish(start);
        }
    }

    RK_DEVICE void mark(rk_u32 begin, rk_u32 end, Entry bar) const {
        rk_u32 word = 0;
        read(
            begin, end,
            [&](rk_u32 i, Entry entry, bool) {
                rk_u32 marks = __ballot_sync(ALL_LANES, entry >= bar);
                word = lane() == i ? marks : word;
            },
            [&](rk_u32 start) {
                if (lane() < LOADS)
                    Team::store_in_first(mask[start / RK_WARP + lane()], word);
            });
    }

    /* Lists as many of the marked keys as fit. Returns how many there are. */
    RK_DEVICE rk_u32 list_candidates() const {
        __syncthreads(); /* the mask is written */
        const rk_u32 words = (entries.length + RK_WARP - 1) / RK_WARP;
        const rk_u32 run = (words + THREADS - 1) / THREADS | 1; /* odd, to spread over the banks */
        const rk_u32 begin = threadIdx.x * run, end = lesser(begin + run, words);
        if (begin < end && end == words) /* a batch may reach past the row */
            mask[words - 1] &= ~0u >> (0 - entries.length) % RK_WARP;
        rk_u32 mine = 0;
        for (rk_u32 word = begin; word < end; word++)
            mine += __popc(mask[word]);
        rk_u32 slot = sum_of_earlier_threads(shared.sums, mine);
        if (threadIdx.x == THREADS - 1)
            shared.total = slot + mine;
        rk_u32 word = begin - 1, marks = 0;
#pragma unroll 1
        for (rk_u32 stop = lesser<rk_u32>(slot + mine, RK_SIEVE_CANDIDATES); slot < stop; slot++) {
            while (!marks)
                marks = mask[++word];
            candidates[slot] = word * RK_WARP + __ffs(marks) - 1;
            marks &= marks - 1;
        }
        __syncthreads();
        return shared.total;
    }

    RK_DEVICE rk_u32 list_without_guessing(rk_u32 k) const {
        auto each = [&](auto use) {
            auto inside = [&](rk_u32, Entry entry, bool is_inside) {
                if (is_inside)
                    use(entry);
            };
            read(0, entries.length, inside, [](rk_u32) {});
        };
        constexpr rk_u32 SLACK = RK_SIEVE_CANDIDATES - RK_SIEVE_MAX_K;
        mark(0, entries.length,
             shared.narrower.template bar<Entry>(greater(k, 1u), SLACK, each).least);
        return lesser<rk_u32>(list_candidates(),
                              RK_SIEVE_CANDIDATES); /* the keys may have changed */
    }

    /* Each warp holds a run of the candidates, dealt to its lanes in turn. Calls use(i, before) for
     * each of this thread's that has a bit in `chosen`, with the number of such in the block before
     * it. */
    template <class Use>
    RK_DEVICE void number(rk_u32 items, rk_u32 chosen, Use use) const {
        rk_u32 before = sum_of_earlier_warps(shared.sums, warp_sum((rk_u32)__popc(chosen)));
        each_of<ITEMS>(items, [&](rk_u32 i) {
            rk_u32 lanes = __ballot_sync(ALL_LANES, chosen & 1u << i);
            if (chosen & 1u << i)
                use(i, before + __popc(lanes & lanes_before()));
            before += __popc(lanes);
        });
        __syncthreads();
    }

    /* Leaves the k best candidates as the winners, in input order. Returns how many there are. */
    RK_DEVICE rk_u32 cut(rk_u32 count, rk_u32 k, bool is_whole) const {
        const rk_u32 items = (count + THREADS - 1) / THREADS;
        const rk_u32 first = warp() * items * RK_WARP + lane();
        const rk_u32 own = lesser(items, (greater(count, first) - first + RK_WARP - 1) / RK_WARP);
        auto index_of = [&](rk_u32 i) {
            return is_whole ? first + i * RK_WARP : candidates[first + i * RK_WARP];
        };
        Rank ranks[ITEMS] = {};
        each_of<ITEMS>(items, [&](rk_u32 i) {
            if (i < own)
                ranks[i] = entries.keys[index_of(i)];
        });
        each_of<ITEMS>(items, [&](rk_u32 i) { ranks[i] = rank_of(entries.order, (Key)ranks[i]); });
        auto those = [&](auto test) {
            rk_u32 bits = 0;
            each_of<ITEMS>(items, [&](rk_u32 i) { bits |= test(ranks[i]) ? 1u << i : 0; });
            return bits & ((1u << own) - 1);
        };

        typename Narrower<Key>::template Bar<Rank> bar = {};
        if (count > k)
            bar = shared.narrower.template bar<Rank>(
                k, 0, [&](auto use) { each_of<ITEMS>(own, [&](rk_u32 i) { use(ranks[i]); }); });
        rk_u32 winning = those([&](Rank rank) { return rank >= bar.least; });
        if (bar.surplus) { /* the first ties lose, or the last */
            const rk_u32 tied = those([&](Rank rank) { return rank == bar.least; });
            const rk_u32 first_loser = row.job.prefer_larger ? 0 : bar.last_bin - bar.surplus;
            number(items, tied, [&](rk_u32 i, rk_u32 before) {
                winning ^= before - first_loser < bar.surplus ? 1u << i : 0;
            });
        }
        number(items, winning, [&](rk_u32 i, rk_u32 before) {
            shared.winners[before] = make_entry((Key)ranks[i], index_of(i) ^ entries.flip);
        });
        return lesser(count, k);
    }

    RK_DEVICE void put_in_order(rk_u32 count) const {
        Order order(count);
        rk_u32 tags[Order::ITEMS];
        order.each([&](rk_u32 i) {
            Entry entry = shared.winners[order.position(i)];
            order.ranks[i] = (Key)~entry_rank<Key>(entry);
            tags[i] = (rk_u32)entry;
        });
        __syncthreads(); /* the winners are read */
        if (count)
            order.place(shared.ordering, true);
        __syncthreads();
        order.each([&](rk_u32 i) {
            if (order.position(i) < count)
                shared.winners[order.places[i]] =
                    make_entry((Key) ~(order.least + order.ranks[i]), tags[i]);
        });
        __syncthreads();
    }
};

/* The blocks of the grid's y axis are a cluster, and share row x. */
template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, sizeof(Key) > 4 ? 1 : 2)
    topk_sieve(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_sieving how) {
    __shared__ typename Sieve<Key>::Shared shared;
    extern __shared__ rk_u32 sieve_room[];
    Sieve<Key>(job, shared, sieve_room).run(how);
}

} // namespace rk
#endif
