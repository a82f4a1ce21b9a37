/* What a team does with a whole row, however it holds it: finding the best score, bounding the best
 * tokens, and gathering them into a shortlist. Every thread of the team gets the same answers. */
#ifndef RK_CUDA_SAMPLE_SHORTLISTER_CUH
#define RK_CUDA_SAMPLE_SHORTLISTER_CUH

#include "kernels/cuda/sample/few.cuh"

namespace rk {

/* Tokens that a block has come across, in any order. In shared memory. */
struct List {
    Token tokens[Few::CAPACITY];
    rk_u32 count; /* past the capacity if they did not fit */

    /* A function that adds a token. A thread stops counting once it finds the list full. */
    RK_DEVICE auto adder() {
        return [this, slot = 0u](Token token) mutable {
            if (slot < Few::CAPACITY)
                slot = atomicAdd(&count, 1);
            if (slot < Few::CAPACITY)
                tokens[slot] = token;
        };
    }
};

/* The lists of a team's blocks, end to end. */
struct Joined {
    const List &list;
    rk_u32 count, end; /* lane b has those of block b's list */
    rk_u32 total;

    RK_DEVICE bool fits() const {
        return total <= Few::CAPACITY;
    }

    /* Thread i gets the i-th token, or 0. */
    RK_DEVICE Token token() const {
        rk_u32 owner = 0;
#pragma unroll
        for (rk_u32 step = Team::LARGEST / 2; step > 0; step /= 2)
            owner += __shfl_sync(ALL_LANES, end, owner + step - 1) <= threadIdx.x ? step : 0;
        rk_u32 place = (threadIdx.x - __shfl_sync(ALL_LANES, end - count, owner)) % Few::CAPACITY;
        return Team::of(threadIdx.x < total ? owner : Team::LARGEST, list.tokens[place]);
    }
};

class Shortlister {
  public:
    static constexpr rk_u32 FAN = 16, NOTES = sizeof(Few::Room) / sizeof(rk_u32);

    /* In shared memory: what a block shows the others at an exchange. */
    union Outbox {
        struct {
            rk_u64 bins[RK_THREADS];
            rk_u64 milestones[FAN]; /* every FAN-th bin again, together */
        } masses;
        List list;
    };

    struct Room {
        Outbox outboxes[2];
        union { /* a pass over the row is free to spoil the shortlist */
            Few::Room few;
            rk_u32 notes[NOTES];
        };
        rk_u32 maxima[RK_THREADS]; /* each thread's own_best, with neighbours in different warps */
        rk_u32 note_count;
    };

    Team &team;
    Few few;     /* what was last gathered */
    rk_u32 best; /* the rank of the best score, or of a fault */
    Token top;   /* the first token with the best score, if the temperature is 0 */
    const bool shortcuts;

    RK_DEVICE Shortlister(Room &room, Team &team, Block &block, bool shortcuts)
        : team(team), few(room.few, block), shortcuts(shortcuts), room(room), block(block) {}

    RK_DEVICE Weigher weigher(float scale) const {
        return {score_of_rank(best), scale};
    }

    RK_DEVICE Range from(Token cut) const {
        return {cut, make_entry(best, ~0u)};
    }

    /* A cut that keeps the n best tokens, and on ordinary data not twice as many. A class is one
     * thread's tokens in every block, and each warp finds its share of n among 32 classes' maxima.
     */
    RK_DEVICE Token bound(rk_u32 n) const {
        if (n > RK_THREADS || !shortcuts)
            return KEEP_ALL;
        /* In a wide team, every block reading every class would take longer than an exchange. */
        const bool divides = team.size() >= RK_WARPS;
        Token least = ~Token{};
        if (!divides || warp() == team.rank()) {
            rk_u32 class_best = team.greatest_copy(room.maxima[threadIdx.x]);
            float own = score_of_rank(class_best), ahead = 0; /* floats count with no predicate */
#pragma unroll
            for (rk_u32 other = 0; other < RK_WARP; other++)
                ahead += one_if_greater(__shfl_sync(ALL_LANES, own, other), own);
            least = ahead * RK_WARPS < n ? cut_at(class_best) : least;
        }
        return divides ? team.min(least) : block.min(least);
    }

    /* An empty list, which the other blocks can read after the next exchange. */
    RK_DEVICE List &start_list() {
        List &list = room.outboxes[team.turn].list;
        if (threadIdx.x == 0)
            list.count = room.note_count = 0;
        __syncthreads(); /* the list is empty before anything is added */
        return list;
    }

  protected:
    Room &room;
    Block &block;
    rk_u32 own_best; /* as `best`, of the tokens that this thread surveyed */

    /* Ends a survey. An exchange must follow. */
    RK_DEVICE void note_best(rk_u32 rank) {
        own_best = rank;
        room.maxima[threadIdx.x % RK_WARPS * RK_WARP + threadIdx.x / RK_WARPS] = rank;
    }

    /* Ends the making of a list from start_list(). */
    RK_DEVICE Joined join(const List &list) {
        team.exchange();
        const rk_u32 count = team.copy_in_lane(list.count), end = warp_running_sum(count);
        return {list, count, end, __shfl_sync(ALL_LANES, end, RK_WARP - 1)};
    }

  private:
    static RK_DEVICE float one_if_greater(float a, float b) {
        float result;
        asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
        return result;
    }
};

} // namespace rk
#endif
