/* A whole row of scores, spread over a team, and the questions that sampling asks of it. Each
 * answer takes a pass or a few over the tiles, and every thread of the team gets the same one. */
#ifndef RK_CUDA_SAMPLE_MANY_CUH
#define RK_CUDA_SAMPLE_MANY_CUH

#include "kernels/cuda/device/sample_few.cuh"
#include "kernels/cuda/device/sample_tile.cuh"
#include "kernels/cuda/device/sources.cuh"

namespace rk {

/* Unless STAGED, the row is one tile for each block, and is loaded just once. */
template <bool STAGED>
class Many {
  public:
    /* In shared memory: what a block shows the others at an exchange. */
    union Outbox {
        rk_u32 maxima[RK_THREADS];
        rk_u64 masses[RK_THREADS];
        struct {
            Token tokens[Few::CAPACITY];
            rk_u32 count; /* past the capacity if they did not fit */
        } list;
    };

    struct Room {
        Outbox outboxes[2];
        Few::Room few;
    };

    Few few;     /* what gather() last found */
    rk_u32 best; /* the rank of the best score, or of a fault */

    RK_DEVICE Many(const rk_sample_job &job, rk_u64 row, const rk_tiling &tiling,
                   const Rules &rules, Room &room, float4 *tile_memory, Team &team, Block &block)
        : few(room.few, block), job(job), row(row), tiling(tiling), rules(rules), room(room),
          team(team), block(block), tile(job, row, tiling.quads, team.rank(), tile_memory) {}

    /* The first tile's loads need no rules. */
    RK_DEVICE void request() const {
        tile.request(job, row);
    }

    /* Waits for them, and finds `best`. Calls meanwhile() just after an exchange, and a barrier
     * follows it. */
    template <class Step>
    RK_DEVICE void survey(Step meanwhile) {
        tile.receive(job);
        survey_loaded(job.edited ? tile.edit(job, row, rules) : 0, meanwhile);
    }

    /* From here on the scores are the logits as given. */
    RK_DEVICE void survey_raw() {
        raw = true;
        survey_loaded(load(0), [] {});
    }

    RK_DEVICE Weigher weigher(float scale) const {
        return {score_of_rank(best), scale};
    }

    RK_DEVICE Range from(Token cut) const {
        return {cut, make_entry(best, ~0u)};
    }

    /* A cut that keeps the n best tokens, and on ordinary data not twice as many. Each warp's share
     * of n among its groups' maxima proves that so many tokens reach it. */
    RK_DEVICE Token bound(rk_u32 n) const {
        if (n > RK_THREADS || !tiling.shortcuts)
            return KEEP_ALL;
        rk_u32 ahead = 0;
#pragma unroll
        for (rk_u32 other = 0; other < RK_WARP; other++)
            ahead += __shfl_sync(ALL_LANES, group_best, other) > group_best;
        return block.min(ahead * RK_WARPS < n ? cut_at(group_best) : ~Token{});
    }

    /* The first token that has this score. */
    RK_DEVICE Token first_best() {
        Token first = 0;
        for_each_token(from(cut_at(best)),
                       [&](Token token, float) { first = greater(first, token); });
        return team.max(first);
    }

    /* The token with this id, which must not be at -inf. */
    RK_DEVICE Token find(rk_u32 id) {
        Token found = 0;
        for_each_tile([&] {
            if (id - tile.first_id < tile.quads * RK_QUAD)
                found = make_token(tile.score(id - tile.first_id), id);
        });
        return team.max(found);
    }

    /* The weight of the tokens that reach the cut. */
    RK_DEVICE rk_u64 mass(Weigher weigh, Token cut) {
        rk_u64 sum = 0;
        for_each_tile([&] { sum += weigh_part(tile.dealt(), weigh, cut); });
        return team.sum(sum);
    }

    /* Puts the tokens in the range into `few`. If there are too many, it shrinks the range to fit
     * them closely and returns false. */
    RK_DEVICE bool gather(Range &range) {
        auto &list = room.outboxes[team.turn].list;
        if (threadIdx.x == 0)
            list.count = 0;
        __syncthreads(); /* the list is empty before anything is added */
        Range seen = {~Token{}, 0};
        rk_u32 slot = 0;
        for_each_token(range, [&](Token token, float) {
            seen = {lesser(seen.low, token), greater(seen.high, token)};
            if (slot < Few::CAPACITY)
                slot = atomicAdd(&list.count, 1);
            if (slot < Few::CAPACITY)
                list.tokens[slot] = token;
        });
        team.exchange();

        rk_u32 count = team.of(lane(), list.count);
        rk_u32 end = warp_running_sum(count), total = __shfl_sync(ALL_LANES, end, RK_WARP - 1);
        if (total > Few::CAPACITY) {
            range = {team.min(seen.low), team.max(seen.high)};
            return false;
        }
        rk_u32 owner = 0;
#pragma unroll
        for (rk_u32 step = Team::LARGEST / 2; step > 0; step /= 2)
            owner += __shfl_sync(ALL_LANES, end, owner + step - 1) <= threadIdx.x ? step : 0;
        rk_u32 place = (threadIdx.x - __shfl_sync(ALL_LANES, end - count, owner)) % Few::CAPACITY;
        few.fill(team.of(threadIdx.x < total ? owner : Team::LARGEST, list.tokens[place]), total);
        return true;
    }

    /* The token at which the weights in the range, from its top down, reach what is needed; or the
     * range's end if they never do. Looks at the tokens from `guess` up before it looks at the
     * rest. Each round leaves a 128th of the range or less, whatever the tiles hold. */
    RK_DEVICE Token search(Weigher weigh, rk_u64 needed, Range whole, Token guess) {
        Range range = {lesser(greater(guess, whole.low), whole.high), whole.high};
        for (bool guessing = range.low > whole.low;; guessing = false) {
            if (!narrow(weigh, needed, range)) {
                if (!guessing)
                    return whole.low;
                range = {whole.low, range.low - 1};
            }
            if (gather(range))
                return few.reach(weigh, needed, 0, whole.low);
        }
    }

    /* The cut that keeps n tokens, if that is above `cut`. */
    RK_DEVICE Token nth(rk_u32 n, Token cut) {
        return search(Weigher::counting(), Weigher::mass_of(n), from(cut), 0);
    }

    /* The cut that keeps the weight needed of the total, if that is above `cut`. */
    RK_DEVICE Token reach(Weigher weigh, rk_u64 needed, rk_u64 total, Token cut) {
        /* Tokens lighter than a vocabulary-th of what is left over cannot be needed. Those up to
         * this much heavier seldom are, and far outnumber the rest. */
        constexpr float BOLDNESS = 16;
        float lightest = (float)(total - needed + 1) * BOLDNESS / (float)job.vocabulary;
        float level = fminf(__log2f(lightest) - RK_WEIGHT_BITS, 0);
        Token guess = cut_at(lesser(rank_of_score(weigh.best + level / weigh.scale), best));
        return search(weigh, needed, from(cut), tiling.shortcuts ? guess : 0);
    }

    RK_DEVICE Draw draw(Weigher weigh, Token cut, rk_u64 random) {
        rk_u64 total = STAGED ? mass(weigh, cut) : 0, passed = 0;
        Token drawn = 0;
        for_each_tile([&] {
            Part part = tile.run();
            rk_u64 own = weigh_part(part, weigh, cut);
            Prefix prefix = team.prefix(own);
            if (!STAGED)
                total = prefix.total;
            rk_u64 target = rk_target(random, total) - passed - prefix.before;
            passed += prefix.total;
            if (rk_u32 holder = __ballot_sync(ALL_LANES, target < own))
                drawn = walk(part, target, __ffs(holder) - 1, weigh, cut);
        });
        return {team.max(drawn), total};
    }

  private:
    const rk_sample_job &job;
    const rk_u64 row;
    const rk_tiling &tiling;
    const Rules &rules;
    Room &room;
    Team &team;
    Block &block;
    Tile tile;         /* the one in shared memory */
    bool raw = false;  /* whether tiles are loaded without their edits */
    rk_u32 group_best; /* a rank. A thread's group is one thread's quads in every tile */

    static RK_DEVICE float greatest(float4 four) {
        return max_or_nan(max_or_nan(four.x, four.y), max_or_nan(four.z, four.w));
    }

    RK_DEVICE rk_u32 stages() const {
        return STAGED ? tiling.stages : 1;
    }

    RK_DEVICE rk_u32 load(rk_u32 stage) {
        tile = Tile(job, row, tiling.quads, stage * team.size() + team.rank(), tile.memory);
        return reload(tile, job, row, rules, raw);
    }

    template <class Visit>
    RK_DEVICE void for_each_tile(Visit visit) {
        for (rk_u32 stage = 0; stage < stages(); stage++) {
            if (STAGED)
                load(stage);
            visit();
        }
    }

    /* Calls visit(quad) if it has a score of at least `least`. Marking those first lets the lanes
     * visit theirs at the same time. */
    template <class Visit>
    RK_DEVICE void for_each_quad(Part part, float least, Visit visit) const {
        rk_u32 marked = 0;
        tile.read(part,
                  [&](rk_u32 i, float4 four) { marked |= (rk_u32)(greatest(four) >= least) << i; });
        for (marked &= (1u << part.count) - 1; marked; marked &= marked - 1)
            visit(part.first + (__ffs(marked) - 1) * part.step);
    }

    /* Calls visit(token, score) for each token in the range, in the thread that it is dealt to. */
    template <class Visit>
    RK_DEVICE void for_each_token(Range range, Visit visit) {
        float least = score_of(range.low), most = score_of(range.high);
        auto within = [&](float score) -> rk_u32 { return score >= least && score <= most; };
        for_each_tile([&] {
            for_each_quad(tile.dealt(), least, [&](rk_u32 quad) {
                float4 four = tile.memory[quad];
                rk_u32 marked = within(four.x) | within(four.y) << 1 | within(four.z) << 2 |
                                within(four.w) << 3;
                for (; marked; marked &= marked - 1) {
                    rk_u32 place = quad * RK_QUAD + __ffs(marked) - 1;
                    float score = tile.score(place);
                    Token token = make_token(score, tile.first_id + place);
                    if (token >= range.low && token <= range.high)
                        visit(token, score);
                }
            });
        });
    }

    /* The weight of the score at a place in the tile, or 0 if it does not reach the cut. */
    RK_DEVICE rk_u64 weigh_one(float score, rk_u32 place, Weigher weigh, Token cut) const {
        float least = score_of(cut);
        bool kept = score > least || (score == least && tile.first_id + place <= id_of(cut));
        rk_u64 weight = weigh(score);
        return kept ? weight : 0;
    }

    RK_DEVICE rk_u64 weigh_part(Part part, Weigher weigh, Token cut) const {
        rk_u64 sum = 0;
        if (cut == KEEP_ALL && weigh.scale > 0) { /* then -inf weighs nothing, and needs no test */
            float4 next = tile.memory[part.count ? part.first : 0];
#pragma unroll 1
            for (rk_u32 i = 1; i <= part.count; i++) {
                float4 four = next;
                next = tile.memory[part.first + lesser(i, part.count - 1) * part.step];
                sum += weigh(four.x) + weigh(four.y) + weigh(four.z) + weigh(four.w);
            }
            return sum;
        }
        for_each_quad(part, score_of(cut), [&](rk_u32 quad) {
            float4 four = tile.memory[quad];
            float scores[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (rk_u32 i = 0; i < RK_QUAD; i++)
                sum += weigh_one(scores[i], quad * RK_QUAD + i, weigh, cut);
        });
        return sum;
    }

    /* A warp finds the target within the run of its lane `holder`. One lane returns the token. */
    RK_DEVICE Token walk(Part part, rk_u64 target, rk_u32 holder, Weigher weigh, Token cut) const {
        rk_u32 first = __shfl_sync(ALL_LANES, part.first, holder) * RK_QUAD;
        rk_u32 end = first + __shfl_sync(ALL_LANES, part.count, holder) * RK_QUAD;
        target = __shfl_sync(ALL_LANES, target, holder);
        Token drawn = 0;
#pragma unroll 1
        for (; first < end; first += RK_WARP) {
            rk_u32 place = first + lane();
            float score = place < end ? tile.score(place) : -RK_INFINITY;
            rk_u64 own = weigh_one(score, place, weigh, cut), running = warp_running_sum(own);
            if (target - (running - own) < own)
                drawn = make_token(score, tile.first_id + place);
            target -= __shfl_sync(ALL_LANES, running, RK_WARP - 1);
        }
        return drawn;
    }

    /* The first tile is in shared memory, with this fault in its lists. */
    template <class Step>
    RK_DEVICE void survey_loaded(rk_u32 fault, Step meanwhile) {
        float most = -RK_INFINITY;
        for (rk_u32 stage = 1;; stage++) {
            tile.read(tile.dealt(),
                      [&](rk_u32, float4 four) { most = max_or_nan(most, greatest(four)); });
            if (stage == stages())
                break;
            fault = greater(fault, load(stage));
        }
        /* Neighbouring threads' groups go to different warps, for bound(). */
        rk_u32 *maxima = room.outboxes[team.turn].maxima;
        maxima[threadIdx.x % RK_WARPS * RK_WARP + threadIdx.x / RK_WARPS] =
            greater(fault, lesser(rank_of_score(most), rank_of_fault(RANKD_ROW_NAN)));
        team.exchange();
        meanwhile();
        group_best = 0;
        team.for_each_copy(maxima[threadIdx.x],
                           [&](rk_u32 rank) { group_best = greater(group_best, rank); });
        best = (rk_u32)block.max(group_best);
    }

    /* Shared memory adds 32 bits in one instruction, but 64 only in a loop. */
    static RK_DEVICE void add_mass(rk_u64 &to, rk_u64 mass) {
        rk_u32 *halves = (rk_u32 *)&to, low = (rk_u32)mass, high = (rk_u32)(mass >> 32);
        if (low)
            high += atomicAdd(&halves[0], low) > ~low;
        if (high)
            atomicAdd(&halves[1], high);
    }

    /* Cuts the range into a bin for each thread, and keeps the bin where the weights reach what is
     * needed, or returns false. Takes the weight that it passes over from `needed`. */
    RK_DEVICE bool narrow(Weigher weigh, rk_u64 &needed, Range &range) {
        static_assert(RK_THREADS == RK_DIGITS, "a thread for each bin");
        rk_u32 shift = greater(64 - RK_DIGIT_BITS - __clzll(range.high - range.low), 0);
        rk_u64 *masses = room.outboxes[team.turn].masses;
        masses[threadIdx.x] = 0;
        __syncthreads(); /* the bins are empty before anything is added */
        rk_u32 last_bin = 0;
        rk_u64 held = 0; /* for that bin, so that ties do not all queue for one counter */
        for_each_token(range, [&](Token token, float score) {
            rk_u32 bin = (rk_u32)((range.high - token) >> shift);
            if (bin != last_bin) {
                add_mass(masses[last_bin], held);
                last_bin = bin;
                held = 0;
            }
            held += weigh(score);
        });
        add_mass(masses[last_bin], held);
        team.exchange();

        rk_u64 own = 0;
        team.for_each_copy(masses[threadIdx.x], [&](rk_u64 mass) { own += mass; });
        rk_u64 running = block.prefix(own).before + own;
        rk_u32 bin = __syncthreads_count(running < needed);
        needed -= block.max(running < needed ? running : 0);
        if (bin == RK_THREADS)
            return false;
        range.high -= (Token)bin << shift;
        range.low = range.high - lesser(((Token)1 << shift) - 1, range.high - range.low);
        return true;
    }
};

} // namespace rk
#endif
