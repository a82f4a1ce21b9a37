/* A shortlist: a few tokens in order, one to a thread. Every block of a team has the same one, and
 * works on it alone. It answers the same questions as the whole row does in many.cuh. */
#ifndef RK_CUDA_SAMPLE_FEW_CUH
#define RK_CUDA_SAMPLE_FEW_CUH

#include "kernels/cuda/device/team.cuh"
#include "kernels/cuda/sample/noise.cuh"

namespace rk {

class Few {
  public:
    static constexpr rk_u32 CAPACITY = RK_THREADS;
    static_assert(RK_SHORT_TOP_N <= CAPACITY, "a short top n fits");

    /* In shared memory. A barrier must come between one list's use and the next. */
    struct alignas(16) Room {
        Token sorted[CAPACITY];
        rk_u64 spare[CAPACITY];
    };

    rk_u32 count = 0;
    Token mine = 0; /* thread i has the i-th best */

    RK_DEVICE Few(Room &room, Block &block) : room(room), block(block) {}

    /* The first `given` threads each bring a token, and the others 0. Ranks them by counting. */
    RK_DEVICE void fill(Token token, rk_u32 given) {
        count = given;
        room.spare[threadIdx.x] = token ? as_double_bits(token) : 0;
        room.sorted[threadIdx.x] = 0;
        __syncthreads(); /* the tokens, before they are compared */
        /* Up to four lanes share a token. They take batches in turn, each in an order of its own,
         * which keeps them to different banks. */
        rk_u32 shift = (count <= CAPACITY / 2) + (count <= CAPACITY / 4);
        rk_u32 member = threadIdx.x & ((1 << shift) - 1), ahead = 0;
        rk_u64 bits = room.spare[threadIdx.x >> shift];
        double own = __longlong_as_double(bits);
#pragma unroll 1
        for (rk_u32 first = member * BATCH; bits && first < count; first += BATCH << shift) {
            ulonglong2 pairs[BATCH / 2];
#pragma unroll
            for (rk_u32 i = 0; i < BATCH / 2; i++)
                pairs[i] = ((const ulonglong2 *)&room.spare[first])[i ^ member];
#pragma unroll
            for (ulonglong2 pair : pairs)
                ahead += is_less(own, pair.x) + is_less(own, pair.y);
        }
#pragma unroll
        for (rk_u32 step = 0; step < 2; step++) {
            rk_u32 theirs = __shfl_xor_sync(ALL_LANES, ahead, 1 << step);
            ahead += step < shift ? theirs : 0;
        }
        if (bits && member == 0)
            room.sorted[ahead] = from_double_bits(bits);
        __syncthreads(); /* the tokens are in place before anyone reads them */
        mine = room.sorted[threadIdx.x];
    }

    RK_DEVICE void clear() {
        count = 0;
        mine = 0;
    }

    RK_DEVICE Token nth(rk_u32 n, Token cut) const {
        return n <= count ? greater(room.sorted[n - 1], cut) : cut;
    }

    RK_DEVICE rk_u64 mass(Weigher weigh, Token cut) const {
        return block.sum(weight(weigh, cut));
    }

    RK_DEVICE Token reach(Weigher weigh, rk_u64 needed, Token cut) const {
        const rk_u64 own = weight(weigh, cut);
        return first_with(block.prefix(own).before + own, needed, cut);
    }

    RK_DEVICE Token nucleus(Weigher weigh, float top_p, Token cut) const {
        const rk_u64 own = weight(weigh, cut);
        const Prefix prefix = block.prefix(own);
        return first_with(prefix.before + own, rk_mass_needed(top_p, prefix.total), cut);
    }

    /* The tokens that reach the cut. */
    RK_DEVICE rk_u32 count_from(Token cut) const {
        return __syncthreads_count(mine >= cut);
    }

    /* Unless it `is_shared`, only the thread that has the token learns it, and the total. */
    RK_DEVICE Draw draw(Weigher weigh, Token cut, rk_u64 random, bool is_shared) const {
        rk_u64 own = weight(weigh, cut), before = 0, total = 0;
        room.spare[threadIdx.x] = own;
        rk_u32 survivors = count_from(cut); /* and orders the weights */
#pragma unroll 1
        for (rk_u32 first = 0; own && first < survivors; first += BATCH) {
#pragma unroll
            for (rk_u32 i = 0; i < BATCH; i++) {
                before += id_of(room.sorted[first + i]) < id_of(mine) ? room.spare[first + i] : 0;
                total += room.spare[first + i];
            }
        }
        const Token drawn = rk_target(random, total) - before < own ? mine : 0;
        return is_shared ? Draw{block.max(drawn), block.sum(own)} : Draw{drawn, total, true};
    }

    /* The Gumbel draw. Unless it `needs_score`, only the token's id is right. */
    RK_DEVICE Token race(Weigher weigh, Token cut, const rk_sampling &given,
                         bool needs_score) const {
        const Token entrant = mine >= cut ? entrant_of(mine, weigh, given) : 0;
        const Token winner = block.max(entrant);
        return needs_score ? block.max(winner && entrant == winner ? mine : 0) : winner;
    }

  private:
    static constexpr rk_u32 BATCH = 16; /* slots that a loop reads at once; unused ones hold 0 */

    Room &room;
    Block &block;

    /* Comparing integers of 64 bits takes twice the instructions, all waiting on one predicate. An
     * id leaves bits to spare, so a token fits in a positive double, in the same order. */
    static RK_DEVICE rk_u64 as_double_bits(Token token) {
        return (token >> 32 << 32 | (rk_u32)token << 8) >> 2;
    }

    static RK_DEVICE Token from_double_bits(rk_u64 bits) {
        return make_entry((rk_u32)(bits >> 30), (rk_u32)bits >> 6 | 0xff000000);
    }

    static RK_DEVICE rk_u32 is_less(double own, rk_u64 other_bits) {
        return (rk_u32)__double2hiint(own - __longlong_as_double(other_bits)) >> 31;
    }

    /* The first token whose running sum of weights is what is needed, if that is above `cut`. */
    RK_DEVICE Token first_with(rk_u64 running, rk_u64 needed, Token cut) const {
        return nth(__syncthreads_count(running < needed) + 1, cut);
    }

    RK_DEVICE rk_u64 weight(Weigher weigh, Token cut) const {
        return mine >= cut ? weigh(score_of(mine)) : 0;
    }
};

} // namespace rk
#endif
