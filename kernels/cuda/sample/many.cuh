/* A whole row of scores in a team's shared memory, and every question that sampling asks of it.
 * Each answer takes a pass or a few over the tiles, and every thread of the team gets the same one.
 */
#ifndef RK_CUDA_SAMPLE_MANY_CUH
#define RK_CUDA_SAMPLE_MANY_CUH

#include "kernels/cuda/device/sources.cuh"
#include "kernels/cuda/sample/search.cuh"
#include "kernels/cuda/sample/tables.cuh"

namespace rk {

/* Unless STAGED, the row is one tile for each block, and is loaded just once. */
template <bool STAGED>
class Many : public Shortlister {
  public:
    static constexpr bool IS_COMPLETE = true;  /* it can sample any row */
    static constexpr bool IS_STEADY = !STAGED; /* its scores cannot change, so a draw cannot fail */
    using Layout = rk_tiling;

    RK_DEVICE Many(const rk_sample_job &job, rk_u64 row, const rk_tiling &tiling,
                   const Rules &rules, Room &room, float4 *tile_memory, Team &team, Block &block)
        : Shortlister(room, team, block, tiling.shortcuts), job(job), row(row), tiling(tiling),
          rules(rules), tile(job, row, tiling.quads, team.rank(), tile_memory) {}

    /* The first tile's loads need no rules. */
    RK_DEVICE void request() const {
        tile.request(job, row);
    }

    RK_DEVICE void prefetch_mask() const {
        if (job.mask.words)
            tile.prefetch_mask(job, row);
    }

    /* Waits for them, and finds `best`. Its exchange can carry something else as well. */
    template <class Read>
    RK_DEVICE void survey(bool is_edited, Read also_read) {
        Peak peak = tile.receive(job, is_edited);
        rk_u32 fault = 0;
        if (is_edited) {
            constexpr rk_u32 LOADS = STAGED ? 1 : 4;
            fault = tile.template edit<LOADS>(job, row, rules);
            peak = tile.peak();
        }
        finish_survey(peak, fault, also_read);
    }

    /* From here on the scores are the logits as given. */
    RK_DEVICE void survey_raw() {
        raw = true;
        const rk_u32 fault = load(0);
        finish_survey(tile.peak(), fault, Nothing{});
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

    /* Calls visit(id, score) once for every token of the row, in some thread. */
    template <class Visit>
    RK_DEVICE void for_each_score(Visit visit) {
        for_each_tile([&] {
            for (rk_u32 place = threadIdx.x; place < tile.quads * RK_QUAD; place += RK_THREADS)
                if (tile.first_id + place < job.vocabulary)
                    visit(tile.first_id + place, tile.score(place));
        });
    }

    /* Calls visit(token, score) once for every token in the range, in some thread. */
    template <class Visit>
    RK_DEVICE void for_each_token(Range range, Visit visit) {
        bool plain = range.high == from(0).high && id_of(range.low) >= job.vocabulary;
        for_each_tile([&] {
            if (own_best >= entry_rank<rk_u32>(range.low))
                tile.for_each_token(range, plain, visit);
        });
    }

    /* Calls visit(i, token) in some thread for each i below `count` whose id_at(i) is a token's. */
    template <class IdAt, class Visit>
    RK_DEVICE void look_up(rk_u32 count, IdAt id_at, Visit visit) {
        for_each_tile([&] {
#pragma unroll 1
            for (rk_u32 i = threadIdx.x; i < count; i += RK_THREADS) {
                const rk_u32 id = id_at(i), place = id - tile.first_id;
                if (id < job.vocabulary && place < tile.quads * RK_QUAD)
                    visit(i, make_token(tile.score(place), id));
            }
        });
    }

    /* Calls visit(number, id) for the first `most` tokens that reach the cut, numbered by rising
     * id. Returns how many reach it. */
    template <class Visit>
    RK_DEVICE rk_u32 enumerate(Token cut, rk_u32 most, Visit visit) {
        rk_u32 passed = 0;
        for_each_tile([&] {
            const Part part = tile.run();
            const rk_u32 own =
                (rk_u32)(weigh_part(part, Weigher::counting(), cut) >> RK_WEIGHT_BITS);
            const Prefix prefix = team.prefix(own);
            rk_u32 number = passed + (rk_u32)prefix.before;
            const rk_u32 end = lesser(number + own, most),
                         places = (part.first + part.count) * RK_QUAD;
#pragma unroll 1
            for (rk_u32 place = part.first * RK_QUAD; number < end && place < places; place++)
                if (make_token(tile.score(place), tile.first_id + place) >= cut)
                    visit(number++, tile.first_id + place);
            passed += (rk_u32)prefix.total;
        });
        return passed;
    }

    RK_DEVICE rk_u64 whole_mass(Weigher weigh) {
        return mass(weigh, KEEP_ALL);
    }

    RK_DEVICE rk_u32 count(Token cut) {
        return (rk_u32)(mass(Weigher::counting(), cut) >> RK_WEIGHT_BITS);
    }

    /* The weight of the tokens that reach the cut. */
    RK_DEVICE rk_u64 mass(Weigher weigh, Token cut) {
        rk_u64 sum = 0;
        for_each_tile([&] { sum += weigh_part(tile.dealt(), weigh, cut); });
        return team.sum(sum);
    }

    /* Puts the tokens in the range into `few`. If there are too many, it returns false, and shrinks
     * the range to fit them closely, or their n best unless n is 0. A block that does not `want`
     * them only helps. */
    RK_DEVICE bool gather(Range &range, rk_u32 n = 0, bool want = true) {
        List &list = start_list();
        Range seen = {~Token{}, 0};
        auto add = list.adder();
        for_each_token(range, [&](Token token, float) {
            seen = {lesser(seen.low, token), greater(seen.high, token)};
            add(token);
        });
        const Joined joined = join(list);
        if (joined.fits() ? want : n)
            few.fill(joined.fits() ? joined.token() : seen.high,
                     lesser(joined.total, Few::CAPACITY));
        if (joined.fits())
            return true;
        /* The threads' best tokens bound the n best even among ties, which their scores cannot. */
        const Token least = team.min(seen.low);
        range = {n ? team.max(few.nth(n, least)) : least, team.max(seen.high)};
        return false;
    }

    /* As gather(), but if there are too many it settles for the n best and perhaps some more, and
     * raises the range's low end to match. With n 0 it does not. */
    RK_DEVICE bool gather_best(rk_u32 n, Range &range, bool want = true) {
        for (rk_u32 tries = 0; !gather(range, tries ? 0 : n, want); tries++) {
            if (!n || tries > 1)
                return false;
            if (tries)
                range.low = search().find(Weigher::counting(), Weigher::mass_of(n), range, {});
        }
        return true;
    }

    /* A cut that keeps the weight needed of the total and probably fits a shortlist, or KEEP_ALL. A
     * model is often sure enough for the threads' best tokens alone to show one. */
    RK_DEVICE Token bound_by_weight(Weigher weigh, rk_u64 needed, rk_u64 total) {
        constexpr rk_u32 MOST_THREADS = 128, COUNT_BITS = 16;
        constexpr float LEAST_LEVEL = -10;
        /* A long row seldom repays the exchange unless one token has half of the weight (p 0.9,
         * with 4096 x 1000, 4096 x 8192 and real logits). */
        if (!shortcuts || (job.vocabulary > 4096 && total > Weigher::mass_of(2)))
            return KEEP_ALL;
        const Token cut = below_best(__fdividef(LEAST_LEVEL, weigh.scale));
        const bool counts = cut_at(own_best) >= cut && own_best >= LEAST_FINITE_RANK;
        const rk_u64 both = team.sum(counts ? weigh(score_of_rank(own_best)) << COUNT_BITS | 1 : 0);
        return both >> COUNT_BITS >= needed && both % (1 << COUNT_BITS) <= MOST_THREADS ? cut
                                                                                        : KEEP_ALL;
    }

    /* The cut that keeps n tokens, if that is above `cut`. */
    RK_DEVICE Token nth(rk_u32 n, Token cut) {
        typename Search<Many>::Guesses guesses = {};
        if (cut == KEEP_ALL) {
            guesses.bold = bound(RK_THREADS); /* which keeps about six times as many */
            /* Among normal logits, going a seventh further down doubles the tokens. */
            const float further = 1 + __log2f(__fdividef(n, RK_THREADS)) / 7;
            guesses.safe = below_best(further * (score_of(guesses.bold) - score_of_rank(best)));
        }
        return search().find(Weigher::counting(), Weigher::mass_of(n), from(cut), guesses);
    }

    /* The cut that keeps the weight needed of the total, if that is above `cut`. */
    RK_DEVICE Token reach(Weigher weigh, rk_u64 needed, rk_u64 total, Token cut) {
        /* Tokens lighter than a vocabulary-th of what is left over cannot be needed. Those up to a
         * few levels heavier seldom are, and far outnumber the rest. */
        constexpr float BOLDNESS = 5.5F; /* 256 x 128256, p 0.9 */
        float level = __log2f(__fdividef(total - needed + 1, job.vocabulary)) - RK_WEIGHT_BITS;
        float per_level = __fdividef(1, weigh.scale);
        return search().find(
            weigh, needed, from(cut),
            {below_best((level + BOLDNESS) * per_level), below_best(level * per_level)});
    }

    /* The Gumbel draw the slow way, with the noise of every token that reaches the cut and has any
     * weight. */
    RK_DEVICE Token race(Weigher weigh, Token cut, const rk_sampling &given, bool needs_score) {
        Token leader = 0, own = 0;
        cut = greater(cut, weigh.cut_at_level(-RK_WEIGHT_BITS));
        for_each_token(from(cut), [&](Token token, float) {
            const Token entrant = entrant_of(token, weigh, given);
            own = entrant > leader ? token : own;
            leader = greater(leader, entrant);
        });
        const Token winner = team.max(leader);
        return needs_score ? team.max(winner == leader ? own : 0) : winner;
    }

    /* As in Few. */
    RK_DEVICE Draw draw(Weigher weigh, Token cut, rk_u64 random, bool is_shared) {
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
        return is_shared ? Draw{team.max(drawn), total} : Draw{drawn, total, true};
    }

    /* Adds to a list from start_list() each token that reaches the cut and clears its group's
     * hurdle. Returns whether it found them all, as it always does. */
    RK_DEVICE bool list_hopefuls(const Hurdle &hurdle, Token cut, List &list) {
        auto add = list.adder();
        constexpr rk_u32 TOKENS = RK_TILE_QUADS * RK_QUAD, GROUPS = TOKENS / RK_GROUP_TOKENS + 1;
        static_assert(GROUPS + Lucks::words_for(TOKENS) <= NOTES,
                      "a note for each group of a tile");
        float *by_group = (float *)room.notes;
        for_each_tile([&] {
            const int first = (int)tile.first_id >> 5;
            const int end = (int)(tile.first_id + tile.quads * RK_QUAD + RK_GROUP_TOKENS - 1) >> 5;
            Lucks(rules.given)
                .for_each<2>(first, end, room.notes + GROUPS, [&](int group, float least) {
                    by_group[group - first] = hurdle(least);
                });
            __syncthreads(); /* the hurdles, before they are read */

            /* A quad's last token may be in the next group. */
            const rk_u32 offset = tile.first_id % RK_GROUP_TOKENS;
            auto hurdle_at = [&](rk_u32 place) {
                return by_group[(offset + place) / RK_GROUP_TOKENS];
            };
            const Part part = tile.dealt();
            rk_u32 marks = 0;
            tile.read(part, [&](rk_u32 i, float4 four) {
                const rk_u32 place = (part.first + i * part.step) * RK_QUAD;
                const float lower = fminf(hurdle_at(place), hurdle_at(place + RK_QUAD - 1));
                marks |= (rk_u32)(greatest(four) >= lower) << i;
            });
            for (; marks; marks &= marks - 1) {
                const rk_u32 quad = part.first + (__ffs(marks) - 1) * part.step;
#pragma unroll 1
                for (rk_u32 place = quad * RK_QUAD; place < (quad + 1) * RK_QUAD; place++) {
                    const Token token = make_token(tile.score(place), tile.first_id + place);
                    if (tile.score(place) >= hurdle_at(place) && token >= cut)
                        add(token);
                }
            }
        });
        return true;
    }

    RK_DEVICE rk_u64 rough_whole_mass(Weigher weigh) {
        return rough_mass(weigh, KEEP_ALL);
    }

    /* Usually within a factor of two of whole_mass(). The weigher must be tame. */
    RK_DEVICE rk_u64 guess_mass(Weigher weigh) {
        auto weight = [&](float score) { return weigh.roughly(score); };
        const rk_u32 tokens = tile.dealt().count * stages() * RK_QUAD;
        const float4 some = tokens ? tile.memory[threadIdx.x] : float4{-RK_INFINITY, -RK_INFINITY};
        const float guess = guess_weight(weight, score_of_rank(own_best), some.x, some.y, tokens);
        return team.sum((rk_u64)(guess * Weigher::mass_of(1)));
    }

    /* About what mass() returns, in half the time. The weigher must be tame. */
    RK_DEVICE rk_u64 rough_mass(Weigher weigh, Token cut) {
        float sum = 0;
        auto add = [&](float4 four, auto counts) {
            auto weight = [&](float score, rk_u32 i) {
                return counts(score, i) ? weigh.roughly(score) : 0;
            };
            sum +=
                (weight(four.x, 0) + weight(four.y, 1)) + (weight(four.z, 2) + weight(four.w, 3));
        };
        for_each_tile([&] {
            const Part part = tile.dealt();
            if (cut == KEEP_ALL) {
                tile.read(part, [&](rk_u32, float4 four) {
                    add(four, [](float, rk_u32) { return true; });
                });
                return;
            }
            for_each_quad_reaching(part, cut, [&](rk_u32 quad) {
                add(tile.memory[quad],
                    [&](float score, rk_u32 i) { return reaches(score, quad, i, cut); });
            });
        });
        return team.sum((rk_u64)(sum * Weigher::mass_of(1)));
    }

    RK_DEVICE rk_u64 rough_error(rk_u64 total) const {
        return rk::rough_error(total, (tiling.quads / RK_THREADS + 1) * stages(), job.vocabulary);
    }

  private:
    const rk_sample_job &job;
    const rk_u64 row;
    const rk_tiling &tiling;
    const Rules &rules;
    Tile tile;        /* the one in shared memory */
    bool raw = false; /* whether tiles are loaded without their edits */

    RK_DEVICE Search<Many> search() {
        return {*this, room, block, job.vocabulary};
    }

    RK_DEVICE Token below_best(float difference) const {
        return cut_at(lesser(rank_of_score(score_of_rank(best) + difference), best));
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

    RK_DEVICE bool reaches(float score, rk_u32 quad, rk_u32 i, Token cut) const {
        const bool wins_tie = tile.first_id + quad * RK_QUAD + i <= id_of(cut);
        return (score > score_of(cut)) | (score == score_of(cut) & wins_tie);
    }

    /* The weights of a quad's tokens, or 0 for those that do not reach the cut. */
    RK_DEVICE void weigh_quad(rk_u32 quad, Weigher weigh, Token cut,
                              rk_u64 (&weights)[RK_QUAD]) const {
        float4 four = tile.memory[quad];
        float scores[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (rk_u32 i = 0; i < RK_QUAD; i++) {
            rk_u64 weight = weigh(scores[i]);
            weights[i] = reaches(scores[i], quad, i, cut) ? weight : 0;
        }
    }

    /* Calls visit(quad) for those of the part whose best score is no less than the cut's. Marking
     * them first lets the lanes visit theirs at the same time. */
    template <class Visit>
    RK_DEVICE void for_each_quad_reaching(Part part, Token cut, Visit visit) const {
        rk_u32 marks = 0;
        tile.read(part, [&](rk_u32 i, float4 four) {
            marks |= (rk_u32)(greatest(four) >= score_of(cut)) << i;
        });
        for (; marks; marks &= marks - 1)
            visit(part.first + (__ffs(marks) - 1) * part.step);
    }

    RK_DEVICE rk_u64 weigh_part(Part part, Weigher weigh, Token cut) const {
        rk_u64 sum = 0;
        if (cut == KEEP_ALL && weigh.scale > 0) { /* then -inf weighs nothing, and needs no test */
            tile.read<2>(part, [&](rk_u32, float4 four) {
                sum += weigh(four.x) + weigh(four.y) + weigh(four.z) + weigh(four.w);
            });
            return sum;
        }
        for_each_quad_reaching(part, cut, [&](rk_u32 quad) {
            rk_u64 weights[RK_QUAD];
            weigh_quad(quad, weigh, cut, weights);
            sum += weights[0] + weights[1] + weights[2] + weights[3];
        });
        return sum;
    }

    /* A warp finds the target within the run of its lane `holder`. One lane returns the token. */
    RK_DEVICE Token walk(Part part, rk_u64 target, rk_u32 holder, Weigher weigh, Token cut) const {
        rk_u32 quad = __shfl_sync(ALL_LANES, part.first, holder) + lane(), place = quad * RK_QUAD;
        rk_u64 weights[RK_QUAD] = {};
        if (lane() < __shfl_sync(ALL_LANES, part.count, holder))
            weigh_quad(quad, weigh, cut, weights);
        rk_u64 own = weights[0] + weights[1] + weights[2] + weights[3], sum = 0;
        target = __shfl_sync(ALL_LANES, target, holder) - (warp_running_sum(own) - own);
#pragma unroll
        for (rk_u32 i = 0; i + 1 < RK_QUAD; i++)
            place += (sum += weights[i]) <= target;
        return target < own ? make_token(tile.score(place), tile.first_id + place) : 0;
    }

    /* The first tile is in shared memory, with this peak, and this fault in its lists. */
    template <class Read>
    RK_DEVICE void finish_survey(Peak peak, rk_u32 fault, Read also_read) {
        Token own = tile.first_at(peak);
        for (rk_u32 stage = 1; stage < stages(); stage++) {
            fault = greater(fault, load(stage));
            own = greater(own, tile.first_at(tile.peak()));
        }
        note_best(greater(fault, entry_rank<rk_u32>(own)));
        top = team.max(make_entry(own_best, (rk_u32)own), also_read);
        best = entry_rank<rk_u32>(top);
    }
};

} // namespace rk
#endif
