/* The sieve route, for long rows: guess, list, cut.
 *
 * Each block of the row's cluster guesses the same bar. The warps then take batches of the row in
 * turn, without a barrier, and list the keys that reach it. The first block joins the lists and
 * cuts them to k.
 *
 * If the lists hold too few keys or too many, their number corrects the guess, and the row is read
 * again. After a second miss the first block cuts the whole row, as it does at once if the row is
 * short. */
#ifndef RK_CUDA_TOPK_SIEVE_CUH
#define RK_CUDA_TOPK_SIEVE_CUH

#include "kernels/cuda/device/items.cuh"
#include "kernels/cuda/topk/batch.cuh"
#include "kernels/cuda/topk/cut.cuh"
#include "kernels/cuda/topk/join.cuh"

namespace rk {

template <class Key>
class Sieve {
    struct Shared {
        typename Narrower<Key>::Shared narrowing;
        alignas(8) rk_u32 listed;   /* or that would have been, past the capacity */
        rk_u32 needed;              /* k, or 0 if the row is to be cut whole */
        rk_u32 total, first_needed; /* the cluster's */
        ScoreBins by_score;         /* for the list, if has_bins */
        bool has_bins;
    };
    static_assert(sizeof(Shared) <= Room::WINDOW_AT, "it lies before the window");

  public:
    RK_DEVICE Sieve(const rk_topk_job &job, const rk_cutting &how, rk_key_order order)
        : row(job, blockIdx.x, room.window()), how(how), shared(*room.at<Shared>(0)),
          keys(Keys<Key>::row(row.keys(), (rk_u32)row.span.length)),
          scorer(order, row.k ? row.keys() : nullptr), flip(tag_flip(job.prefer_larger)),
          listed_keys(room.at<Key>(how.keys_at)), listed_indices(room.at<rk_u32>(how.indices_at)) {}

    RK_DEVICE void run() {
        /* 1. List the candidates, and join the lists. The fallback route refuses the first guess,
         * and in odd rows the second. */
        Verdict verdict = {};
        float correction = 1;
#pragma unroll 1
        for (rk_u32 again = 0;; again = 1) {
            verdict = attempt(correction, again);
            verdict.is_hit &= how.trusts_guess || (again && blockIdx.x % 2 == 0);
            if (__builtin_expect(verdict.is_hit || !verdict.needed || again, true))
                break;
            meet(); /* the counts are read before they start again */
            const float aim = sqrtf((float)verdict.needed * (float)how.capacity);
            correction = fminf(aim * roughly_one_over((float)verdict.total), 4);
        }

        /* 2. The first block cuts the list. */
        if (gridDim.y > 1)
            Team::announce();
        if (blockIdx.y == 0 && (verdict.is_hit || !Cut<Key>::writes_as_it_is(row, how))) {
            const Keys<Key> list = {listed_keys, listed_indices, verdict.total, 0};
            HeldForCut<Key, RK_CUT_HELD_KEYS * 3 / 4> held; /* more would spill */
            if (__builtin_expect(verdict.is_hit, true))
                held.load(list);
            else
                held.load(keys);
            Cut<Key>(row, how, room, verdict.is_hit ? list : keys, scorer)
                .template run<false>(held, verdict.is_hit && shared.has_bins, shared.by_score);
        }
        if (gridDim.y > 1)
            Team::await_all(); /* a block may exit only once the others have read from it */
    }

  private:
    const Room room;
    const TopkRow<Key> row;
    const rk_cutting &how;
    Shared &shared;
    Keys<Key> keys;
    const Scorer<Key> scorer;
    const rk_u32 flip;
    Key *const listed_keys;
    rk_u32 *const listed_indices;

    struct Verdict {
        rk_u32 total, needed;
        rk_u32 is_hit;
    };

    static RK_DEVICE void meet() {
        if (gridDim.y > 1)
            Team::meet();
        else
            __syncthreads();
    }

    /* All blocks judge the guess by the same numbers, so they agree even if the lengths change
     * under them. */
    RK_DEVICE Verdict attempt(float correction, bool again) {
        forget(keys.count); /* or what follows from it stays in registers for a second attempt */
        const rk_u32 k = (rk_u32)row.k;
        const rk_u32 sampled =
            rk_vectors_sampled(keys.vectors(), how.spacing_log2, how.most_sampled);
        const bool guesses =
            k && keys.count > how.uncut_longest && 2 * k < keys.count && sampled <= keys.vectors();
        if (threadIdx.x == 0)
            shared.listed = 0, shared.needed = guesses ? k : 0, shared.has_bins = false;
        if (guesses)
            guess_and_list(sampled, correction, again);
        meet(); /* the lists and their counts are written */
        if (gridDim.y == 1)
            return judge(shared.listed, shared.needed);
        if (blockIdx.y == 0)
            return join_lists();
        if (warp() == 0) { /* remote reads of one word queue up */
            const Verdict verdict = judge_cluster(read_counts());
            if (lane() == 0)
                shared.total = verdict.total, shared.first_needed = verdict.needed;
        }
        __syncthreads(); /* the cluster's numbers are written */
        return judge(shared.total, shared.first_needed);
    }

    RK_DEVICE Verdict judge(rk_u32 total, rk_u32 needed) const {
        return {total, needed, needed && needed <= total && total <= how.capacity};
    }

    /* Lane b gets block b's `listed` and `needed`. */
    RK_DEVICE rk_u64 read_counts() const {
        return Team::of(lane(), *(const rk_u64 *)&shared.listed);
    }

    RK_DEVICE Verdict judge_cluster(rk_u64 counts) const {
        return judge(warp_sum((rk_u32)counts), __shfl_sync(ALL_LANES, (rk_u32)(counts >> 32), 0));
    }

    RK_DEVICE Verdict join_lists() const {
        const rk_u64 counts = read_counts();
        Join<Key> join(listed_keys, listed_indices, how.capacity);
        const Verdict verdict = judge_cluster(counts);
        join.finish(verdict.is_hit ? (rk_u32)counts : 0);
        return verdict;
    }

    RK_DEVICE void guess_and_list(rk_u32 sampled, float correction, bool again) const {
        constexpr rk_u32 WARP_VECTORS = Batch<Key>::WARP_VECTORS;
        const rk_u32 step = blockDim.x / RK_WARP * gridDim.y * WARP_VECTORS;
        rk_u32 first = (warp() * gridDim.y + blockIdx.y) * WARP_VECTORS + lane();

        /* 1. Guess, while the first keys are on their way. */
        Guesser<Key> guess(room, keys, scorer, row.job.prefer_larger, sampled, listed_keys);
        Batch<Key> next;
        next.load(keys, first);
        const float usual = (float)rk_samples_wanted((rk_u32)row.k, keys.count, guess.samples());
        const bool is_quick =
            guess.count(lesser((rk_u32)(correction * usual) + 1, guess.samples()));
        Bar<Key> bar = {};
        if (__builtin_expect(is_quick && !again, true)) {
            bar = guess.quick_bar();
            room.empty_bins();
            if (threadIdx.x == blockDim.x - 1)
                shared.by_score = guess.bins_past_quick_bar(), shared.has_bins = true;
        } else {
            bar = guess.exact_bar();
            next.load(keys, first); /* keeping it would spill registers */
        }

        /* 2. List. */
#pragma unroll 1
        for (; bar.is_score && first < keys.vectors(); first += step) {
            const Batch<Key> batch = next;
            if (first + step < keys.vectors())
                next.load(keys, first + step);
            list(batch, first, batch.reaching_score(bar, keys, first, scorer, flip));
        }
        if (__builtin_expect(!bar.is_score, false)) {
#pragma unroll 1
            for (; first < keys.vectors(); first += step) {
                next.load(keys, first);
                list(next, first, next.reaching_entry(bar.entry, keys, first, scorer.order, flip));
            }
        }
        if (const rk_u32 edge = keys.edge(threadIdx.x); edge < keys.count && blockIdx.y == 0) {
            const Key key = keys.first[edge];
            append(
                reaches(bar, key, edge), [&](rk_u32) { return key; }, [&](rk_u32) { return edge; });
        }
    }

    RK_DEVICE bool reaches(const Bar<Key> &bar, Key key, rk_u32 index) const {
        if (!bar.is_score)
            return make_entry(rank_of(scorer.order, key), index ^ flip) >= bar.entry;
        const float score = scorer.score(key), least = bar.score_for(index ^ flip);
        return scorer.rises() ? !(score < least) : score <= least;
    }

    RK_DEVICE void list(const Batch<Key> &batch, rk_u32 first, rk_u32 mask) const {
        append(
            mask & batch.within(keys, first), [&](rk_u32 bit) { return batch.key(bit); },
            [&](rk_u32 bit) { return batch.index(keys, first, bit); });
    }

    /* Lists a key for each bit of `mask`. */
    template <class KeyOf, class IndexOf>
    RK_DEVICE void append(rk_u32 mask, KeyOf key_of_bit, IndexOf index_of_bit) const {
        const rk_u32 count = __popc(mask);
        rk_u32 slot = add_if(mask, &shared.listed, count);
#pragma unroll 1
        for (mask = slot + count <= how.capacity ? mask : 0; mask; slot++) {
            const rk_u32 bit = bit_width(mask) - 1;
            mask ^= 1u << bit;
            listed_keys[slot] = key_of_bit(bit);
            listed_indices[slot] = index_of_bit(bit);
        }
    }
};

/* The blocks of the grid's y axis are a cluster, and share row x. */
template <class Key, rk_u64 KNOWN>
__global__ void __launch_bounds__(MOST_CUT_THREADS<Key>, 1)
    topk_sieve(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_cutting how) {
    prefetch_row<Key>(job, how, blockIdx.x, blockIdx.y, gridDim.y);
    await_earlier_kernels();
    Sieve<Key>(job, how, known_order<KNOWN>(job.io.order)).run();
}

} // namespace rk
#endif
