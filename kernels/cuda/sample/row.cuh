/* Taking one row from its logits to its outputs, by whichever steps its parameters call for. The
 * blocks of the grid's y axis are the team that does it. */
#ifndef RK_CUDA_SAMPLE_ROW_CUH
#define RK_CUDA_SAMPLE_ROW_CUH

#include "kernels/cuda/sample/race.cuh"
#include "kernels/cuda/sample/report.cuh"

namespace rk {

/* A Row is a Many, which can sample anything, or a Stream, which may give up. If PLAIN, the job is
 * known to be so. That leaves out long steps, and each jump over one misses the instruction cache.
 */
template <class Row, bool PLAIN = false>
class RowSampler {
  public:
    /* In shared memory. */
    struct Room {
        typename Row::Room many;
        Rules rules;
        Team::Words team;
        Block::Words block;
    };

    /* Returns whether it did. Only the first block's answer counts. Only a job's first kernel, in a
     * launch of its own, `may_mark`. */
    static RK_DEVICE bool sample(const rk_sample_job &job, rk_u64 row,
                                 const typename Row::Layout &layout, bool may_mark = false) {
        __shared__ Room fixed;
        extern __shared__ __align__(128) float4 more_memory[];
        Room &room = in_register(fixed);
        /* Members that referred to each other would not stay in registers. */
        Team team(room.team);
        Block block(room.block);
        const Task task(job, row, !PLAIN && job.verifies, team);
        Row many(job, task.logits_row, layout, room.rules, room.many, &in_register(*more_memory),
                 team, block);
        RowSampler sampler(job, row, room, team, many);
        const bool done = sampler.run(task);
        if (may_mark && job.has_marks)
            sampler.mark();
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

    RK_DEVICE bool run(const Task &task) {
        load(task);
        if constexpr (!IS_COMPLETE)
            if (!rules.suits_stream)
                return false;
        rankd_row_status status = status_of_row();
        Outcome outcome = {};
        if (!status)
            outcome = rules.given.temperature == 0 ? take_best() : filter_and_draw();
        if (outcome.draw.is_private) {
            if (outcome.draw.token)
                write(RANKD_ROW_OK, id_of(outcome.draw.token));
            return true;
        }
        if (!status && !outcome.draw.token) { /* for a Many, only if the logits changed under it */
            if (!IS_COMPLETE)
                return false;
            status = RANKD_ROW_NOTHING_TO_DRAW;
        }
        if (is_writer())
            write(status, id_of(outcome.draw.token));
        outcome.cut = status ? KEEP_NONE : outcome.cut;
        if constexpr (IS_COMPLETE)
            if (!PLAIN && job.shows_survivors)
                show_survivors(job, row, rules, many, outcome);
        return PLAIN || !job.shows_logprobs || show_logprobs(job, row, rules, many, outcome);
    }

    /* accept_drafts() finishes what a node leaves here. */
    RK_DEVICE void write(rankd_row_status status, int id) const {
        store_index(job, job.out_tokens, row, !status ? id : job.verifies ? -(int)status : -1);
        if (!job.verifies)
            store(job.out_status, row, (int)status);
        if (rules.node == 0)
            store(job.out_seeds, rules.request, rules.given.seed);
    }

    /* The last block often has the least to do. It writes only a change, which has to cross PCIe.
     */
    RK_DEVICE void mark() const {
        const rk_marks &marks = job.marks;
        const rk_u32 at = (rk_u32)row >> marks.spacing_log2;
        const bool is_last = team.rank() == team.size() - 1 && threadIdx.x == RK_THREADS - 1;
        if (!is_last || at << marks.spacing_log2 != row)
            return;
        const bool suits = rules.suits_stream && !(marks.shuns_greedy && !rules.given.temperature);
        if (suits != (marks.known >> at & 1))
            marks.suited[at] = suits;
    }

    RK_DEVICE void copy_rules() {
        rk_u32 *words = (rk_u32 *)&room.rules;
        /* The last warps do it, while the first read the words of an exchange. */
        const rk_u32 at = RK_THREADS - 1 - threadIdx.x;
        if (team.rank() > 0 && at < sizeof(Rules) / sizeof *words)
            words[at] = team.in_block(0, words[at]);
    }

    /* Reads the rules and surveys the row. */
    RK_DEVICE void load(const Task &task) {
        const bool reader = (team.rank() == 0 || !IS_COMPLETE) && Fields::has_any();
        Fields fields;
        if (reader)
            fields.load(job, task.request, !PLAIN && job.has_slots);
        many.request();
        if (reader)
            room.rules.init(job, task, fields, !PLAIN && job.has_asked);
        /* Tiles need the rules before the survey's exchange only if they are to be edited. */
        const bool is_edited = IS_COMPLETE && !PLAIN && job.edited;
        if (is_edited) {
            if constexpr (IS_COMPLETE)
                many.prefetch_mask();
            team.exchange();
            copy_rules();
        }
        many.survey(is_edited, [&] {
            if (!is_edited)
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
        return {many.top, {many.top, Weigher::mass_of(1)}};
    }

    RK_DEVICE bool is_reported() const {
        return !PLAIN && (job.shows_logprobs || job.shows_survivors);
    }

    /* Works on a shortlist if top_k or min_p leave few enough tokens, and else on the whole row. */
    RK_DEVICE Outcome filter_and_draw() {
        const Weigher weigh = many.weigher(rules.filter_scale);
        const Token min_p_cut =
            rules.has_min_p() ? weigh.cut_at_level(rules.least_level) : KEEP_ALL;
        if (many.shortcuts && rules.suits_race) {
            const Weigher final = many.weigher(rules.final_scale);
            const Token winner = race_whole_row(many, final, min_p_cut, rules.given, is_reported());
            if constexpr (!IS_COMPLETE)
                return {min_p_cut, {winner}};
            else if (winner)
                return with_total(many, {min_p_cut, {winner}});
        }

        const bool min_p_waits = rules.given.top_p < 1 && rules.has(RANKD_SAMPLE_MIN_P_LAST) &&
                                 !rules.measures_whole_row;
        Token cut = min_p_waits ? KEEP_ALL : min_p_cut;
        bool promising = cut > KEEP_ALL;
        rk_u32 enough = 0; /* of the best tokens to hold every survivor */
        if (rules.k && rules.k <= Few::CAPACITY) {
            enough = rules.has(RANKD_SAMPLE_KEEP_TIES) ? 0 : rules.k;
            cut = greater(cut, many.bound(rules.k));
            promising = true;
        }
        rk_u64 total = 0; /* of the whole row's weights, if top_p is the only filter */
        if constexpr (IS_COMPLETE) {
            if (!promising && !rules.k && rules.given.top_p < 1) {
                total = many.whole_mass(weigh);
                cut = many.bound_by_weight(weigh, rk_mass_needed(rules.given.top_p, total), total);
                promising = cut > KEEP_ALL;
            }
        }
        Range range = many.from(cut);
        /* Whether this block needs the outcome, or may have to help to find it. */
        const bool needed = team.rank() == 0 || is_reported() || rules.measures_whole_row;
        if (promising && many.shortcuts && many.gather_best(enough, range, needed))
            return needed ? finish(many.few, cut, min_p_cut, total) : Outcome{};
        if constexpr (IS_COMPLETE) {
            const Outcome outcome = finish(many, cut, min_p_cut, total);
            many.few.clear(); /* a search leaves there some that are not the best */
            return outcome;
        }
        return {};
    }

    /* Nothing below `cut` matters any more. `total` is top_p's, or 0 if that is not known yet. */
    template <class Tokens>
    RK_DEVICE Outcome finish(Tokens &tokens, Token cut, Token min_p_cut, rk_u64 total) {
        if (rules.k) {
            Token kth = tokens.nth(rules.k, cut);
            cut = rules.has(RANKD_SAMPLE_KEEP_TIES) ? cut_at(entry_rank<rk_u32>(kth)) : kth;
        }
        if (rules.given.top_p < 1)
            cut = nucleus(tokens, many.weigher(rules.filter_scale), cut, total);
        cut = greater(cut, min_p_cut);
        const Weigher weigh = many.weigher(rules.final_scale);
        if (!rules.has(RANKD_SAMPLE_GUMBEL))
            return {cut, tokens.draw(weigh, cut, rules.random, !Row::IS_STEADY || is_reported())};
        return with_total(tokens, {cut, {tokens.race(weigh, cut, rules.given, is_reported())}});
    }

    /* The Gumbel draw needs no total, but an output may. */
    template <class Tokens>
    RK_DEVICE Outcome with_total(Tokens &tokens, Outcome outcome) {
        if (!PLAIN && rules.shows_cut)
            outcome.draw.total = tokens.mass(many.weigher(rules.final_scale), outcome.cut);
        return outcome;
    }

    RK_DEVICE Token nucleus(Row &, Weigher weigh, Token cut, rk_u64 total) {
        if (!total)
            total = many.mass(weigh, rules.measures_whole_row ? KEEP_ALL : cut);
        return many.reach(weigh, rk_mass_needed(rules.given.top_p, total), total, cut);
    }

    /* top_p may be measured on tokens that are not in the shortlist. Their rough weight usually
     * gives the same cut at both ends of its error. */
    RK_DEVICE Token nucleus(Few &few, Weigher weigh, Token cut, rk_u64 total) {
        const float top_p = rules.given.top_p;
        if (!total && !rules.measures_whole_row)
            return few.nucleus(weigh, top_p, cut);
        if (!total && weigh.is_tame()) {
            const rk_u64 rough = many.rough_whole_mass(weigh);
            const rk_u64 needed = rk_mass_needed(top_p, rough), error = many.rough_error(rough);
            const Token late = few.reach(weigh, needed + error, cut);
            if (late == few.reach(weigh, needed - lesser(error, needed), cut))
                return late;
        }
        return few.reach(weigh, rk_mass_needed(top_p, total ? total : many.whole_mass(weigh)), cut);
    }
};

} // namespace rk
#endif
