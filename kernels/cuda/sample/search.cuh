/* Finding a cut in a whole row whose survivors may be too many for a shortlist. Histograms narrow
 * the range that holds the cut, until that range fits one. */
#ifndef RK_CUDA_SAMPLE_SEARCH_CUH
#define RK_CUDA_SAMPLE_SEARCH_CUH

#include "kernels/cuda/sample/shortlister.cuh"

namespace rk {

/* Shared memory adds 32 bits in one instruction, but 64 only in a loop. */
RK_DEVICE void add_mass(rk_u64 &to, rk_u64 mass) {
    rk_u32 *halves = (rk_u32 *)&to, low = (rk_u32)mass, high = (rk_u32)(mass >> 32);
    if (low)
        high += atomicAdd(&halves[0], low) > ~low;
    if (high)
        atomicAdd(&halves[1], high);
}

/* The Row is a Many. */
template <class Row>
class Search {
  public:
    /* Where a search should look first, and then. They change only its speed. */
    struct Guesses {
        Token bold, safe;
    };

    RK_DEVICE Search(Row &row, Shortlister::Room &room, Block &block, rk_u32 vocabulary)
        : row(row), team(row.team), room(room), block(block), vocabulary(vocabulary) {}

    /* The token at which the weights in the range, from its top down, reach what is needed; or the
     * range's low end if they never do. Once that token's range is known, each round leaves a 128th
     * of it or less, whatever the tiles hold. */
    RK_DEVICE Token find(Weigher weigh, rk_u64 needed, Range all, Guesses guesses) {
        Range range = {row.shortcuts ? greater(guesses.bold, all.low) : all.low, all.high};
        for (bool located = false;;) {
            Token lowest = range.low;
            /* No id lies past the vocabulary, so a range of ties is no wider than that. */
            range.low = greater(lowest, make_entry(entry_rank<rk_u32>(lowest), ~vocabulary));
            if (range.low <= range.high && narrow(weigh, needed, range)) {
                located = true;
                if (row.gather(range))
                    return row.few.reach(weigh, needed, all.low);
            } else if (located || lowest == all.low) {
                return all.low;
            } else {
                range = {guesses.safe < lowest ? greater(guesses.safe, all.low) : all.low,
                         lowest - 1};
            }
        }
    }

  private:
    static constexpr rk_u32 FAN = Shortlister::FAN;

    Row &row;
    Team &team;
    Shortlister::Room &room;
    Block &block;
    const rk_u32 vocabulary;

    /* Adds up the blocks' copies of FAN rising sums. Returns how many fall short of what is needed,
     * and raises `passed` to the last of those. Needs room for a word a thread. */
    RK_DEVICE rk_u32 count_short(const rk_u64 *sums, rk_u64 needed, rk_u64 &passed,
                                 rk_u64 *copies) const {
        static_assert(Team::LARGEST * FAN <= RK_THREADS && 2 * FAN == RK_WARP, "a thread for each");
        copies[threadIdx.x] = team.of(threadIdx.x / FAN, sums[threadIdx.x % FAN]);
        __syncthreads(); /* the copies, before they are read */
        rk_u64 sum = 0;
#pragma unroll
        for (rk_u32 first = 0; first < RK_THREADS; first += RK_WARP)
            sum += copies[first + lane()];
        sum += __shfl_xor_sync(ALL_LANES, sum, FAN);
        passed = greater(passed, warp_max(sum < needed ? sum : 0));
        return __popc(__ballot_sync(ALL_LANES, sum < needed)) / 2;
    }

    /* Cuts the range into a bin for each thread, and keeps the bin where the weights reach what is
     * needed, or returns false. Takes the weight that it passes over from `needed`. */
    RK_DEVICE bool narrow(Weigher weigh, rk_u64 &needed, Range &range) {
        static_assert(RK_THREADS == RK_DIGITS && RK_THREADS == FAN * FAN, "a thread for each bin");
        rk_u32 shift = greater(64 - RK_DIGIT_BITS - __clzll(range.high - range.low), 0);
        auto &masses = room.outboxes[team.turn].masses;
        masses.bins[threadIdx.x] = 0;
        __syncthreads(); /* the bins are empty before anything is added */
        rk_u32 last_bin = 0;
        rk_u64 held = 0; /* for that bin, so that ties do not all queue for one counter */
        row.for_each_token(range, [&](Token token, float score) {
            rk_u32 bin = (rk_u32)((range.high - token) >> shift);
            if (bin != last_bin) {
                add_mass(masses.bins[last_bin], held);
                last_bin = bin;
                held = 0;
            }
            held += weigh(score);
        });
        add_mass(masses.bins[last_bin], held);
        __syncthreads(); /* the bins, before they are summed */
        rk_u64 own = masses.bins[threadIdx.x], running = block.prefix(own).before + own;
        masses.bins[threadIdx.x] = running;
        rk_u64 passed = 0;
        rk_u32 bin;
        if (team.size() == 1) {
            bin = __syncthreads_count(running < needed); /* and orders the running sums */
            passed = bin ? masses.bins[bin - 1] : 0;
            team.turn ^= 1; /* as an exchange does, so that they are not replaced at once */
        } else {
            if (threadIdx.x % FAN == FAN - 1)
                masses.milestones[threadIdx.x / FAN] = running;
            team.exchange();
            /* Reading every block's bins would take as long as the pass, so look in two steps. */
            bin = FAN * count_short(masses.milestones, needed, passed, room.few.sorted);
            if (bin < RK_THREADS)
                bin += count_short(masses.bins + bin, needed, passed, room.few.spare);
        }
        needed -= passed;
        if (bin == RK_THREADS)
            return false;
        range.high -= (Token)bin << shift;
        range.low = range.high - lesser(((Token)1 << shift) - 1, range.high - range.low);
        return true;
    }
};

} // namespace rk
#endif
