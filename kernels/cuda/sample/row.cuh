/* Taking one row from its logits to its outputs, by whichever steps its parameters call for. The
 * blocks of the grid's y axis are the team that does it. */
#ifndef RK_CUDA_SAMPLE_ROW_CUH
#define RK_CUDA_SAMPLE_ROW_CUH

#include "kernels/cuda/sample/race.cuh"
#include "kernels/cuda/sample/report.cuh"

namespace rk {

/* A Row is a Many, which can sample anything, or a Stream, which may give up. */
template <class Row>
class RowSampler {
  public:
    /* In shared memory. */
    struct Room {
        typename Row::Room many;
        Rules rules;
        Team::Words team;
        Block::Words block;
    };

    /* Returns whether it did. Only the first block's answer counts. */
    static RK_DEVICE bool sample(const rk_sample_job &job, rk_u64 row,
                                 const typename Row::Layout &layout) {
        __shared__ Room fixed;
        extern __shared__ float4 more_memory[];
        Room &room = in_register(fixed);
        /* Members that referred to each other would not stay in registers. */
        Team team(room.team);
        Block block(room.block);
        rk_u64 logits_row = Task(job, row).logits_row;
        /* The starts may be changing, and threads that took different rows would leave gaps between
         * the parts that they load. */
        if (job.drafts.starts)
            logits_row = team.max(logits_row);
        Row many(job, logits_row, layout, room.rules, room.many, &in_register(*more_memory), team,
                 block);
        const bool done = RowSampler(job, row, room, team, many).run();
        team.leave();
        return done;
    }

  private:
    static constexpr bool IS_COMPLETE = Row::IS_COMPLETE;

    const rk_sample_job &job;
    const rk_u64 row;
    Room &room;
    const Rules &rules;
    Team &team;
    Row &many;

    RK_DEVICE RowSampler(const rk_sample_job &job, rk_u64 row, Room &room, Team &team, Row &many)
        : job(job), row(row), room(room), rules(room.rules), team(team), many(many) {}

    RK_DEVICE bool run() {
        load();
        if constexpr (!IS_COMPLETE)
            if (!rules.status && !Row::suits(job, rules))
                return false;
        rankd_row_status status = status_of_row();
        Outcome outcome = {};
        if (!status)
            outcome = rules.given.temperature == 0 ? take_best() : filter_and_draw();
        if (!status && !outcome.draw.token) { /* for a Many, only if the logits changed under it */
            if (!IS_COMPLETE)
                return false;
            status = RANKD_ROW_NOTHING_TO_DRAW;
        }
        if (is_writer())
            write(status, id_of(outcome.draw.token));
        outcome.cut = status ? KEEP_NONE : outcome.cut;
        if constexpr (IS_COMPLETE)
            if (job.shows_survivors)
                show_survivors(job, row, rules, many, outcome);
        return !job.shows_logprobs || show_logprobs(job, row, rules, many, outcome);
    }

    /* accept_drafts() finishes what a node leaves here. */
    RK_DEVICE void write(rankd_row_status status, int id) const {
        store_index(job, job.out_tokens, row, !status ? id : job.verifies ? -(int)status : -1);
        if (!job.verifies)
            store(job.out_status, row, (int)status);
        if (rules.node == 0)
            store(job.out_seeds, rules.request, rules.given.seed);
    }

    RK_DEVICE void copy_rules() {
        rk_u32 *words = (rk_u32 *)&room.rules;
        if (team.rank() > 0 && threadIdx.x < sizeof(Rules) / sizeof *words)
            words[threadIdx.x] = team.of(0, words[threadIdx.x]);
    }

    /* Reads the rules and surveys the row. */
    RK_DEVICE void load() {
        const bool reader =
            (team.rank() == 0 || !IS_COMPLETE) && threadIdx.x >= RK_THREADS - RK_WARP;
        Fields fields;
        if (reader)
            fields.load(job, Task(job, row).request);
        many.request();
        if (reader)
            room.rules.init(job, Task(job, row), fields);
        /* Tiles need the rules before the first exchange that is due only to edit them. */
        const bool is_urgent = IS_COMPLETE && job.edited;
        if (is_urgent) {
            team.exchange();
            copy_rules();
        }
        many.survey([&] {
            if (!is_urgent)
                copy_rules();
        });
    }

    RK_DEVICE rankd_row_status status_of_row() const {
        if (rules.status)
            return rules.status;
        if (many.best > rank_of_fault(RANKD_ROW_NAN))
            return (rankd_row_status)~many.best;
        if (rules.asks_badly)
            return RANKD_ROW_BAD_ASKED;
        if (many.best == rank_of_fault(RANKD_ROW_NAN))
            return RANKD_ROW_NAN;
        return many.best < LEAST_FINITE_RANK ? RANKD_ROW_NOTHING_TO_DRAW : RANKD_ROW_OK;
    }

    RK_DEVICE Outcome take_best() {
        Token token = many.first_best();
        return {token, {token, Weigher::mass_of(1)}};
    }

    RK_DEVICE bool is_reported() const {
        return job.shows_logprobs || job.shows_survivors;
    }

    /* Works on a shortlist if top_k or min_p leave few enough tokens, and else on the whole row. */
    RK_DEVICE Outcome filter_and_draw() {
        const Weigher weigh = many.weigher(rules.filter_scale());
        const Token min_p_cut =
            rules.has_min_p() ? weigh.cut_at_level(rules.least_level) : KEEP_ALL;
        if (many.shortcuts && rules.suits_race(job)) {
            const Weigher final = many.weigher(rules.final_scale);
            if (Token winner = race_whole_row(many, final, min_p_cut, rules.given, is_reported()))
                return with_total(many, {min_p_cut, {winner}});
        }
        if (!IS_COMPLETE && !rules.k)
            return {};

        /* top_p may be measured on tokens that the other filters drop. */
        rk_u64 total = 0;
        if (rules.measures_whole_row()) {
            if constexpr (IS_COMPLETE)
                total = many.whole_mass(weigh);
            else if (!weigh.is_tame() || !(total = many.rough_whole_mass()))
                return {};
        }
        const bool min_p_waits =
            rules.given.top_p < 1 && rules.has(RANKD_SAMPLE_MIN_P_LAST) && !total;
        Token cut = min_p_waits ? KEEP_ALL : min_p_cut;
        bool promising = cut > KEEP_ALL;
        rk_u32 enough = 0; /* of the best tokens to hold every survivor */
        if (rules.k && rules.k <= Few::CAPACITY) {
            enough = rules.has(RANKD_SAMPLE_KEEP_TIES) ? 0 : rules.k;
            cut = greater(cut, many.bound(rules.k));
            promising = true;
        }
        Range range = many.from(cut);
        const bool needed =
            team.rank() == 0 || is_reported(); /* whether this block needs the outcome */
        if (promising && many.shortcuts && many.gather_best(enough, range, needed))
            return needed ? finish(many.few, cut, min_p_cut, total) : Outcome{};
        if constexpr (IS_COMPLETE)
            return finish(many, cut, min_p_cut, total);
        return {};
    }

    /* Nothing below `cut` matters any more. `total` is top_p's, or 0 if that is of the tokens that
     * reach the cut after top_k. A Stream's is rough. */
    template <class Tokens>
    RK_DEVICE Outcome finish(Tokens &tokens, Token cut, Token min_p_cut, rk_u64 total) {
        if (rules.k) {
            Token kth = tokens.nth(rules.k, cut);
            cut = rules.has(RANKD_SAMPLE_KEEP_TIES) ? cut_at(entry_rank<rk_u32>(kth)) : kth;
        }
        if (rules.given.top_p < 1) {
            const Weigher weigh = many.weigher(rules.filter_scale());
            const rk_u64 error = !IS_COMPLETE && total ? many.rough_error(total) : 0;
            if (!total)
                total = tokens.mass(weigh, cut);
            const rk_u64 needed = rk_mass_needed(rules.given.top_p, total);
            const Token late = tokens.reach(weigh, needed + error, total, cut);
            if (error && late != tokens.reach(weigh, needed - lesser(error, needed), total, cut))
                return {};
            cut = late;
        }
        cut = greater(cut, min_p_cut);
        const Weigher weigh = many.weigher(rules.final_scale);
        if (rules.has(RANKD_SAMPLE_GUMBEL))
            return with_total(tokens, {cut, {tokens.race(weigh, cut, rules.given)}});
        return {cut, tokens.draw(weigh, cut, rules.random)};
    }

    /* The Gumbel draw needs no total, but an output may. */
    template <class Tokens>
    RK_DEVICE Outcome with_total(Tokens &tokens, Outcome outcome) {
        if constexpr (IS_COMPLETE || !Tokens::IS_WHOLE_ROW)
            if (rules.shows_cut(job))
                outcome.draw.total = tokens.mass(many.weigher(rules.final_scale), outcome.cut);
        return outcome;
    }
};

} // namespace rk
#endif
