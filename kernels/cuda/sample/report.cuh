/* The outputs that describe a row's distribution. A row that failed gets padding in each. */
#ifndef RK_CUDA_SAMPLE_REPORT_CUH
#define RK_CUDA_SAMPLE_REPORT_CUH

#include "kernels/cuda/sample/outputs.cuh"
#include "kernels/cuda/sample/rules.cuh"
#include "kernels/cuda/sample/shortlister.cuh"

namespace rk {

struct Outcome {
    Token cut; /* that the survivors reach, if the rules show it; KEEP_NONE if the row failed */
    Draw draw;
};

RK_DEVICE bool is_writer() {
    return Team::rank() == 0 && threadIdx.x == 0;
}

/* The kept tokens, the filtered logits and the probabilities. */
template <class Row>
RK_DEVICE void show_survivors(const rk_sample_job &job, rk_u64 row, const Rules &rules, Row &many,
                              Outcome outcome) {
    const bool failed = outcome.cut == KEEP_NONE;
    if (job.kept_n || job.out_kept_counts) {
        auto keep = [&](rk_u32 number, int id) {
            store_index(job, job.out_kept_tokens, row * job.kept_n + number, id);
        };
        const rk_u32 count = failed ? 0 : many.enumerate(outcome.cut, job.kept_n, keep);
        for (rk_u32 number = count + Team::rank() * RK_THREADS + threadIdx.x; number < job.kept_n;
             number += Team::size() * RK_THREADS)
            keep(number, -1);
        if (is_writer())
            store_index(job, job.out_kept_counts, row, count);
    }
    if (!job.out_filtered_logits && !job.out_probabilities)
        return;
    const Weigher weigh = many.weigher(rules.final_scale);
    many.for_each_score([&](rk_u32 id, float score) {
        const bool kept = !failed && make_token(score, id) >= outcome.cut;
        const rk_u64 at = row * job.vocabulary + id;
        if (job.out_filtered_logits)
            job.out_filtered_logits[at] =
                kept ? rk_filtered_logit(score, rules.given.temperature) : -RK_INFINITY;
        if (job.out_probabilities)
            job.out_probabilities[at] = kept ? rk_probability(weigh(score), outcome.draw.total) : 0;
    });
}

/* Makes the shortlist hold the n best tokens that reach the cut, unless it does. A Stream may fail.
 */
template <class Row>
RK_DEVICE bool list_best(Row &many, rk_u32 n, Token cut) {
    if (many.few.count >= n)
        return true;
    Range range = many.from(greater(cut, many.bound(n)));
    if (many.gather_best(n, range))
        return true;
    many.few.clear();
    return Row::IS_COMPLETE;
}

/* How many tokens reach the cut. The shortlist can tell if it goes further. */
template <class Row>
RK_DEVICE rk_u32 count_from(Row &many, Token cut) {
    const rk_u32 listed = many.few.count ? many.few.count_from(cut) : 0;
    return listed < many.few.count ? listed : many.count(cut);
}

/* The log-probabilities, the rank and a top n that fits in a shortlist. Returns false if a Stream
 * cannot list the top n. The shortlist must be empty, or hold the best tokens. */
template <class Row>
RK_DEVICE bool show_logprobs(const rk_sample_job &job, rk_u64 row, const Rules &rules, Row &many,
                             Outcome outcome) {
    Token drawn = outcome.draw.token;
    const bool is_final = rules.has(RANKD_SAMPLE_FINAL_LOGPROBS);
    const bool is_raw = !is_final && !rules.has(RANKD_SAMPLE_TEMPERED_LOGPROBS);
    bool shows = outcome.cut != KEEP_NONE;
    if constexpr (Row::IS_COMPLETE) {
        if (shows && is_raw && job.edited) {
            many.survey_raw();
            many.few.clear();
            drawn = many.find(id_of(drawn));
            shows = drawn >= KEEP_ALL && many.best >= LEAST_FINITE_RANK; /* unless they changed */
        }
    }
    const Weigher weigh = many.weigher(is_raw ? rk_scale(1) : rules.final_scale);
    const Token cut = is_final ? outcome.cut : KEEP_ALL;
    float log_total = 0;
    int rank = -1;
    if (shows) {
        log_total = rk_log_total(is_final ? outcome.draw.total : many.whole_mass(weigh));
        if (!job.all_ranks && !list_best(many, job.top_n, cut))
            return false;
        const Token tied = greater(cut_at(entry_rank<rk_u32>(drawn)), cut);
        if (job.out_ranks)
            rank = count_from(many, rules.has(RANKD_SAMPLE_RANK_TIES) ? tied : drawn);
    }
    auto logprob = [&](Token token) {
        return shows && token >= cut ? rk_logprob(weigh.level(score_of(token)), log_total)
                                     : -RK_INFINITY;
    };
    if (is_writer()) {
        store(job.out_logprobs, row, logprob(drawn));
        store_index(job, job.out_ranks, row, rank);
    }

    if (const rk_u32 width = job.asked.width) {
        float *answers = job.out_asked_logprobs + row * width;
        auto id_at = [&](rk_u32 i) {
            return (rk_u32)lesser<rk_u64>(rk_integer_at(&job.asked, rules.request, i), ~0u);
        };
        many.look_up(width, id_at, [&](rk_u32 i, Token token) { answers[i] = logprob(token); });
#pragma unroll 1
        for (rk_u32 i = threadIdx.x; Team::rank() == 0 && i < width; i += RK_THREADS)
            if (id_at(i) >= job.vocabulary)
                answers[i] = -RK_INFINITY;
    }

    if constexpr (Row::IS_COMPLETE) {
        if (job.all_ranks) {
            many.for_each_score([&](rk_u32 id, float score) {
                const Token token = make_token(score, id);
                const rk_u64 at = row * job.vocabulary + id;
                job.all_ranks[at] = shows && token >= cut ? entry_rank<rk_u32>(token) : 0;
                job.all_logprobs[at] = logprob(token);
            });
            return true;
        }
    }
    if (Team::rank() == 0 && threadIdx.x < job.top_n)
        store_listed(job, row * job.top_n + threadIdx.x, (int)id_of(many.few.mine),
                     logprob(many.few.mine));
    return true;
}

} // namespace rk
#endif
