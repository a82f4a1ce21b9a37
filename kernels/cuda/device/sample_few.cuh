/* A shortlist: a few tokens in order, one to a thread. Every block of a team has the same one, and
 * works on it alone. It answers the same questions as the whole row does in sample_many.cuh. */
#ifndef RK_CUDA_SAMPLE_FEW_CUH
#define RK_CUDA_SAMPLE_FEW_CUH

#include "kernels/cuda/device/sample_tokens.cuh"
#include "kernels/cuda/device/team.cuh"

namespace rk {

class Few {
  public:
    static constexpr rk_u32 CAPACITY = RK_THREADS;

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
        room.spare[threadIdx.x] = token;
        __syncthreads(); /* the tokens, before they are compared */
        rk_u32 ahead = threadIdx.x;
        if (threadIdx.x < count) {
            ahead = 0;
            for_each_slot(count, [&](rk_u32 i) { ahead += room.spare[i] > token; });
        }
        room.sorted[ahead] = token;
        __syncthreads(); /* the tokens are in place before anyone reads them */
        mine = room.sorted[threadIdx.x];
    }

    RK_DEVICE Token nth(rk_u32 n, Token cut) const {
        return n <= count ? greater(room.sorted[n - 1], cut) : cut;
    }

    RK_DEVICE rk_u64 mass(Weigher weigh, Token cut) const {
        return block.sum(weight(weigh, cut));
    }

    RK_DEVICE Token reach(Weigher weigh, rk_u64 needed, rk_u64, Token cut) const {
        rk_u64 own = weight(weigh, cut), before = block.prefix(own).before;
        return nth(__syncthreads_count(before + own < needed) + 1, cut);
    }

    RK_DEVICE Draw draw(Weigher weigh, Token cut, rk_u64 random) const {
        rk_u64 own = weight(weigh, cut), before = 0;
        room.spare[threadIdx.x] = own;
        rk_u32 survivors = __syncthreads_count(mine >= cut); /* and orders the weights */
        rk_u64 total = block.sum(own);
        if (own)
            for_each_slot(survivors, [&](rk_u32 i) {
                before += id_of(room.sorted[i]) < id_of(mine) ? room.spare[i] : 0;
            });
        return {block.max(rk_target(random, total) - before < own ? mine : 0), total};
    }

  private:
    Room &room;
    Block &block;

    RK_DEVICE rk_u64 weight(Weigher weigh, Token cut) const {
        return mine >= cut ? weigh(score_of(mine)) : 0;
    }

    /* May go a little past `end`, within the capacity. */
    template <class Visit>
    static RK_DEVICE void for_each_slot(rk_u32 end, Visit visit) {
        constexpr rk_u32 BATCH = 16;
#pragma unroll 1
        for (rk_u32 first = 0; first < end; first += BATCH) {
#pragma unroll
            for (rk_u32 i = 0; i < BATCH; i++)
                visit(first + i);
        }
    }
};

} // namespace rk
#endif
