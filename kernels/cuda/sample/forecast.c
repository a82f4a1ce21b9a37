/* Choosing, at a launch, whether to stream a job whose plan allows it. A row that suits streaming
 * takes about half as long as with tiles, and one that is left over takes longer. The host can read
 * some parameters. For those in GPU memory it goes by the last launch like this one, whose kernel
 * marked which rows suited. A wrong forecast costs only time. */
#include "kernels/cuda/sample/plan.h"

#include <rankd.tables.h>

typedef enum verdict { UNSUITED, SUITED, UNKNOWN } verdict;

/* Says of the arguments `args` whether the host cannot read a parameter, and gives its value for
 * item `at` if it can. */
#define IS_HIDDEN(ARRAY, name) (args->name.values && !(on_host >> RK_SAMPLE_##ARRAY & 1))
#define VALUE(ARRAY, name, otherwise)                                                         \
    (args->name.values && !IS_HIDDEN(ARRAY, name) ? args->name.values[at * args->name.stride] \
                                                  : (otherwise))

/* What the host can tell of Rules::suits_stream. `at` is a request, or a slot if there are slots.
 * A Gumbel draw is taken to suit whatever is hidden, since it nearly always does. */
static verdict judge(const rankd_sample_args *args, rk_array_set on_host, const rk_sample_job *job,
                     uint64_t at) {
    const bool has_tables = job->has_tables;
    if (has_tables && (VALUE(REPETITION, repetition, 1) != 1 ||
                       VALUE(FREQUENCY, frequency, 0) != 0 || VALUE(PRESENCE, presence, 0) != 0))
        return UNSUITED;
    if (has_tables && (IS_HIDDEN(REPETITION, repetition) || IS_HIDDEN(FREQUENCY, frequency) ||
                       IS_HIDDEN(PRESENCE, presence)))
        return UNKNOWN;
    if (VALUE(TEMPERATURE, temperature, 1) == 0)
        return job->marks.shuns_greedy ? UNSUITED : SUITED;
    const int64_t k = VALUE(TOP_K, top_k, VALUE(TOP_K_I32, top_k_i32, 0));
    const bool has_k = k > 0 && (uint64_t)k < args->shape.length;
    if (has_k ? k <= RK_STREAM_MOST : VALUE(FLAGS, flags, 0) & RANKD_SAMPLE_GUMBEL)
        return SUITED;
    return IS_HIDDEN(TEMPERATURE, temperature) || IS_HIDDEN(TOP_K, top_k) ||
                   IS_HIDDEN(TOP_K_I32, top_k_i32) || IS_HIDDEN(FLAGS, flags)
               ? UNKNOWN
               : UNSUITED;
}

/* Launches are alike if they differ only in their rows, addresses and values. */
static rk_marks marks_of(const rk_cuda_sample_plan *plan, const rk_sample_job *job, uint64_t rows) {
    uint64_t kind = (uint64_t)job->vocabulary << 8 | job->type << 3 | job->shows_logprobs << 2 |
                    job->verifies << 1 | job->has_tables;
    for (size_t field = 0; field < RK_ROW_FIELDS; field++)
        kind = kind << 1 | (job->columns[field].values != NULL);
    const uint64_t hash = rk_sampling_defaults(kind, 0).seed;
    /* Log-probabilities would read the row a second time, which in f32 takes longer than the few
     * steps of a greedy row in well-packed tiles (f32 256 x 128256). */
    rk_marks marks = {.shuns_greedy = job->shows_logprobs && job->type == RK_LOGITS_F32 &&
                                      plan->blocks <= RK_CUDA_PORTABLE_CLUSTER};
    if (plan->stream.marks)
        marks.suited =
            plan->stream.marks + hash % (RK_CUDA_MARK_BYTES / RK_MOST_MARKS) * RK_MOST_MARKS;
    while ((rows - 1) >> marks.spacing_log2 >= RK_MOST_MARKS)
        marks.spacing_log2++;
    for (size_t i = 0; marks.suited && i < RK_MOST_MARKS; i++)
        marks.known |= (uint64_t)marks.suited[i] << i;
    return marks;
}

static bool is_all_greedy(const rk_sample_job *job) {
    const rk_column *temperature = &job->columns[RK_ROW_TEMPERATURE];
    return !temperature->values && rk_bits_float((rk_u32)temperature->bits) == 0;
}

rk_cuda_sample_steps rk_cuda_forecast(const rk_cuda_sample_plan *plan,
                                      const rankd_sample_args *args, rk_array_set on_host,
                                      rk_sample_job *job) {
    const uint64_t items = args->slots.values ? args->slots.count
                           : job->verifies    ? args->drafts.requests
                                              : args->shape.rows;
    if (!plan->stream.blocks || !items)
        return (rk_cuda_sample_steps){.tiles = true};

    const uint64_t rows = rk_cuda_sampled_rows(args);
    const rk_marks marks = job->marks = marks_of(plan, job, rows);
    const uint64_t looks = ((rows - 1) >> marks.spacing_log2) + 1;
    uint64_t suited = 0;
    for (uint64_t i = 0; i < looks; i++) {
        const verdict known = judge(args, on_host, job, i * items / looks);
        job->has_marks |= known == UNKNOWN && marks.suited;
        suited += known == UNKNOWN ? marks.known >> i & 1 : known == SUITED;
    }
    /* Leaving any row over costs about as much as two waves of tiles gain by being streamed. */
    const bool pays =
        suited == looks || 2 * suited * rows >= (rows + 2 * (uint64_t)plan->stream.teams) * looks;
    if (!pays && plan->route != RK_CUDA_SAMPLE_STREAM)
        return (rk_cuda_sample_steps){.tiles = true};
    return (rk_cuda_sample_steps){.streams = true,
                                  .tiles = !is_all_greedy(job) || job->has_tables || job->top_n};
}
