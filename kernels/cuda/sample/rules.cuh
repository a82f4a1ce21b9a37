/* One row's parameters. They may lie across PCIe, and may change, so the first block reads each
 * just once, while the logits load, and the others take them from it. */
#ifndef RK_CUDA_SAMPLE_RULES_CUH
#define RK_CUDA_SAMPLE_RULES_CUH

#include "kernels/cuda/device/team.cuh"
#include "kernels/cuda/sample/tokens.cuh"

namespace rk {

/* What a row of the grid stands for. Without drafts it is a request, and a row of logits. */
struct Task {
    rk_u64 request, logits_row;
    rk_u32 node;
    bool has_logits; /* if not, `logits_row` is some other node's */

    RK_DEVICE Task(const rk_sample_job &job, rk_u64 row, bool verifies, Team &team)
        : request(row), logits_row(row), node(0), has_logits(true) {
        if (!verifies)
            return;
        const rk_u32 width = job.drafts.tokens.width + 1;
        request = row / width;
        node = (rk_u32)(row - request * width);
        const rk_nodes nodes = rk_nodes_of(&job.drafts, request);
        has_logits = node < nodes.count;
        logits_row = nodes.first_row + (has_logits ? node : 0);
        /* The starts may be changing, and threads that took different rows would leave gaps between
         * the parts that they load. */
        if (job.drafts.starts)
            logits_row = team.max(logits_row);
    }
};

/* The row's parameters as they lie. Working them into rules holds up the whole team, so two warps
 * share it: the block's last takes the fields before the seed, and the one before it the rest. A
 * lane loads one field. */
struct Fields {
    rk_u64 wide_bits = 0, slot = 0;
    rk_u32 narrow_bits = 0; /* apart, so that neither load waits for the other */
    bool has_slot = true;

    static RK_DEVICE bool has_any() {
        return warp() >= RK_WARPS - 2;
    }

    static RK_DEVICE bool has_filters() {
        return warp() == RK_WARPS - 1;
    }

    RK_DEVICE void load(const rk_sample_job &job, rk_u64 request, bool has_slots) {
        slot = request;
        if (has_slots) {
            slot = __shfl_sync(ALL_LANES, rk_integer_at(&job.slots, request, 0), 0);
            has_slot = slot < job.slot_count;
        }
        if (lane() >= RK_ROW_FIELDS || (lane() < RK_ROW_SEED) != has_filters() || !has_slot)
            return;
        const rk_column column = job.columns[lane()];
        const rk_u64 at = (lane() < RK_ROW_POSITION ? slot : request) * column.stride;
        if (!column.values)
            wide_bits = column.bits;
        else if (job.narrow_fields >> lane() & 1)
            narrow_bits = ((const volatile rk_u32 *)column.values)[at];
        else
            wide_bits = ((const volatile rk_u64 *)column.values)[at];
    }

    RK_DEVICE rk_u32 word(rk_row_field field) const {
        return __shfl_sync(ALL_LANES, (rk_u32)wide_bits | narrow_bits, field);
    }

    RK_DEVICE float real(rk_row_field field) const {
        return __uint_as_float(word(field));
    }

    RK_DEVICE rk_u64 integer(rk_u32 field) const {
        return __shfl_sync(ALL_LANES, wide_bits | (rk_u64)(int)narrow_bits, field);
    }
};

/* The fields, checked and worked into what the steps need. In each block's shared memory. */
struct Rules {
    rk_sampling given;
    rankd_row_status status; /* but for what only the lists and the logits show */
    rk_u32 k;                /* 0 if it keeps every token */
    float filter_scale, final_scale, least_level;
    bool measures_whole_row; /* a top_p is measured on every token, also those that others drop */
    bool shows_cut;          /* an output needs to know where the survivors end */
    bool suits_race;         /* race_whole_row() can try it */
    bool suits_stream;       /* a Stream can sample it, or report its failure */
    rk_u64 random;           /* for the cumulative draw */
    rk_u64 bias[2], history[2]; /* offsets, not yet checked */
    rk_u64 request, slot;
    rk_u32 node;
    rk_u32 asks_badly;

    /* By the warps that loaded the fields. */
    RK_DEVICE void init(const rk_sample_job &job, const Task &task, const Fields &fields,
                        bool has_asked) {
        int depth = task.has_logits ? 0 : -1;
        if (task.has_logits && task.node)
            depth = rk_path_to(&job.drafts, task.request, task.node, job.vocabulary, nullptr);
        if (Fields::has_filters())
            init_filters(job, fields,
                         depth < 0          ? RANKD_ROW_BAD_DRAFTS
                         : !fields.has_slot ? RANKD_ROW_BAD_SLOT
                                            : RANKD_ROW_OK);
        else
            init_rest(job, task, fields, depth, has_asked);
    }

    RK_DEVICE bool has(rankd_sample_flag flag) const {
        return given.flags & flag;
    }

    RK_DEVICE bool has_min_p() const {
        return least_level > -RK_INFINITY;
    }

  private:
    RK_DEVICE void init_filters(const rk_sample_job &job, const Fields &fields,
                                rankd_row_status fault) {
        const rk_sampling own = {
            fields.real(RK_ROW_REPETITION), fields.real(RK_ROW_FREQUENCY),
            fields.real(RK_ROW_PRESENCE),   fields.real(RK_ROW_TEMPERATURE),
            fields.real(RK_ROW_MIN_P),      fields.real(RK_ROW_TOP_P),
            fields.word(RK_ROW_FLAGS),      (long long)fields.integer(RK_ROW_TOP_K)};
        if (lane() != 0)
            return;
        given.repetition = own.repetition;
        given.frequency = own.frequency;
        given.presence = own.presence;
        given.temperature = own.temperature;
        given.min_p = own.min_p;
        given.top_p = own.top_p;
        given.flags = own.flags;
        given.top_k = own.top_k;
        status = fault ? fault : rk_sampling_check(&own);
        slot = fields.slot; /* the one that the status vouches for */
        k = own.top_k > 0 && own.top_k < job.vocabulary ? (rk_u32)own.top_k : 0;
        final_scale = rk_scale(own.temperature > 0 ? own.temperature : 1);
        filter_scale = has(RANKD_SAMPLE_TEMPERATURE_LAST) ? rk_scale(1) : final_scale;
        least_level = rk_least_level(own.min_p);
        choose_steps(job);
    }

    /* The whole team waits for this, and a branch takes longer than the tests that it skips. */
    RK_DEVICE void choose_steps(const rk_sample_job &job) {
        const bool is_greedy = given.temperature == 0, has_top_p = given.top_p < 1;
        measures_whole_row =
            has_top_p & (has(RANKD_SAMPLE_TOP_P_WHOLE) | (has(RANKD_SAMPLE_MIN_P_LAST) & !k));
        shows_cut = job.shows_survivors | (job.shows_logprobs & has(RANKD_SAMPLE_FINAL_LOGPROBS));
        /* A race uses one set of sums for both top_p and the draw. */
        const bool sums_differ = (filter_scale != final_scale) | (has_min_p() & measures_whole_row);
        suits_race =
            has(RANKD_SAMPLE_GUMBEL) & !is_greedy & !k & !(has_top_p & (sums_differ | shows_cut));
        const bool is_penalised = job.has_tables & rk_has_penalty(&given);
        const bool is_quick = is_greedy | (k ? k <= RK_STREAM_MOST : suits_race & !shows_cut);
        suits_stream = (status != RANKD_ROW_OK) | (is_quick & !is_penalised);
    }

    RK_DEVICE void init_rest(const rk_sample_job &job, const Task &task, const Fields &fields,
                             int depth, bool has_asked) {
        const bool has_bad_ids = has_asked && asks_outside(job, task.request);
        const rk_u64 position = fields.integer(RK_ROW_POSITION) + depth;
        rk_u64 seed = fields.integer(RK_ROW_SEED);
        if (job.fresh_seeds && fields.has_slot)
            seed = rk_sampling_defaults(seed, task.request).seed;
        if (lane() >= RK_ROW_BIAS_BEGIN && lane() < RK_ROW_FIELDS) {
            const rk_u32 at = lane() - RK_ROW_BIAS_BEGIN;
            (at < 2 ? bias : history)[at % 2] = fields.wide_bits;
        }
        if (lane() != 0)
            return;
        given.seed = seed;
        given.position = position;
        random = rk_random(seed, position);
        request = task.request;
        node = task.node;
        asks_badly = has_bad_ids;
    }

    static RK_DEVICE bool asks_outside(const rk_sample_job &job, rk_u64 request) {
        bool outside = false;
#pragma unroll 1
        for (rk_u32 i = lane(); i < job.asked.width; i += RK_WARP)
            outside |= (rk_u64)rk_integer_at(&job.asked, request, i) + 1 > job.vocabulary;
        return __any_sync(ALL_LANES, outside);
    }
};

} // namespace rk
#endif
