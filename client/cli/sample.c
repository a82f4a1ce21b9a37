/* rankctl sample. */
#include "client/cli/display.h"
#include "client/cli/job.h"
#include "client/cli/print.h"
#include "client/cli/sample_input.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>

#define OPTIONS_PENALTY (OPTION(REPETITION) | OPTION(FREQUENCY) | OPTION(PRESENCE))
#define OPTIONS_TOP_FILE (OPTION(OUT_TOP_TOKENS) | OPTION(OUT_TOP_LOGPROBS))

/* The results before FILE_COUNT can be saved. */
enum {
    TOKENS,
    SEEDS,
    LOGPROBS,
    TOP_TOKENS,
    TOP_LOGPROBS,
    FILTERED_LOGITS,
    PROBABILITIES,
    FILE_COUNT
};
enum { RANKS = FILE_COUNT, STATUS, RESULT_COUNT };
enum { MOST_FAILURES_NAMED = 10 };

typedef struct sampling {
    sample_input in;
    array results[RESULT_COUNT];
    output files[FILE_COUNT];
    bool prints;
    rankd_client *client;
    workspace space;
} sampling;

static rankd_status check(const options *opts, rankd_error *error) {
    if (opts->mask && opts->allowed_tokens)
        return rk_invalid(error, "--mask and --allowed-tokens are both given; give one");
    if (opts->seeds && (opts->given & OPTION(SEED)))
        return rk_invalid(error, "--seed and --seeds are both given; give one");
    if ((opts->given & OPTION(FINAL_LOGPROBS)) && (opts->given & OPTION(TEMPERED_LOGPROBS)))
        return rk_invalid(error,
                          "--final-logprobs and --tempered-logprobs are both given; give one");
    if ((opts->given & OPTIONS_PENALTY) && !opts->prompt && !opts->history)
        return rk_invalid(error, "a penalty needs the tokens so far; give --history or --prompt");
    if ((opts->given & OPTIONS_TOP_FILE) && !opts->logprobs)
        return rk_invalid(error, "a file of top tokens needs their number, such as --logprobs 5");
    if (opts->logprobs && opts->output && !(opts->given & OPTIONS_TOP_FILE))
        return rk_invalid(error, "-o prints no table, so --logprobs needs --out-top-tokens or "
                                 "--out-top-logprobs");
    return RANKD_OK;
}

static rankd_status open_files(sampling *s, const options *opts, rankd_error *error) {
    const char *paths[FILE_COUNT] = {opts->output,           opts->out_seeds,
                                     opts->out_logprobs,     opts->out_top_tokens,
                                     opts->out_top_logprobs, opts->out_filtered_logits,
                                     opts->out_probabilities};
    s->prints = !opts->output;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        if (!paths[i])
            continue;
        if (job_open_output(&s->files[i], paths[i], opts, s->in.files[SAMPLE_LOGITS].format, error))
            return RANKD_INVALID_ARGUMENT;
        for (size_t before = 0; before < i; before++)
            if (paths[before] && output_collides(&s->files[before], &s->files[i]))
                return rk_invalid(error, "two outputs lead to %s; give each its own file",
                                  paths[i]);
        s->prints &= !output_is_stdout(&s->files[i]);
    }
    return RANKD_OK;
}

static rankd_status lay_out(sampling *s, uint64_t top_n, rankd_engine engine, rankd_error *error) {
    static const rankd_dtype dtypes[RESULT_COUNT] = {
        [TOKENS] = RANKD_I64,       [SEEDS] = RANKD_U64,           [LOGPROBS] = RANKD_F32,
        [TOP_TOKENS] = RANKD_I64,   [RANKS] = RANKD_I64,           [STATUS] = RANKD_I32,
        [TOP_LOGPROBS] = RANKD_F32, [FILTERED_LOGITS] = RANKD_F32, [PROBABILITIES] = RANKD_F32};
    const array *logits = &s->in.arrays[SAMPLE_LOGITS];
    array *placed[SAMPLE_INPUT_COUNT + RESULT_COUNT] = {0};
    for (size_t i = 0; i < SAMPLE_INPUT_COUNT; i++)
        placed[i] = s->in.arrays[i].dtype ? &s->in.arrays[i] : NULL;
    for (size_t i = 0; i < RESULT_COUNT; i++) {
        bool top = i == TOP_TOKENS || i == TOP_LOGPROBS;
        bool dense = i == FILTERED_LOGITS || i == PROBABILITIES;
        s->results[i] =
            array_like(logits, dtypes[i], rk_min(dense ? UINT64_MAX : top_n, array_length(logits)));
        if (!top && !dense)
            s->results[i].axes = logits->axes ? logits->axes - 1 : 0;
        bool wanted = (s->prints && !dense) || i == TOKENS || i == STATUS ||
                      (i < FILE_COUNT && s->files[i].file);
        placed[SAMPLE_INPUT_COUNT + i] = wanted && (top_n || !top) ? &s->results[i] : NULL;
    }
    return workspace_place(&s->space, s->client, engine, placed, RK_COUNT(placed), error);
}

static rankd_status draw(sampling *s, const options *opts, rankd_sample_args *args,
                         rankd_error *error) {
    args->out_tokens = s->results[TOKENS].data;
    args->out_status = s->results[STATUS].data;
    args->out_seeds = s->results[SEEDS].data;
    args->out_logprobs = s->results[LOGPROBS].data;
    args->out_ranks = s->results[RANKS].data;
    args->top_n = array_length(&s->results[TOP_TOKENS]);
    args->out_top_tokens = s->results[TOP_TOKENS].data;
    args->out_top_logprobs = s->results[TOP_LOGPROBS].data;
    args->out_filtered_logits = s->results[FILTERED_LOGITS].data;
    args->out_probabilities = s->results[PROBABILITIES].data;
    rankd_options request = command_request_options(opts);
    rankd_status status = rankd_sample(s->client, args, &request, NULL, error);
    if (status)
        return status;

    /* Every row has the same parameters, so report a bad one once, as an error of the command. */
    const float *blamed[] = {[RANKD_ROW_BAD_TEMPERATURE] = &opts->temperature,
                             [RANKD_ROW_BAD_TOP_P] = &opts->top_p,
                             [RANKD_ROW_BAD_MIN_P] = &opts->min_p,
                             [RANKD_ROW_BAD_REPETITION] = &opts->repetition,
                             [RANKD_ROW_BAD_FREQUENCY] = &opts->frequency,
                             [RANKD_ROW_BAD_PRESENCE] = &opts->presence};
    rankd_row_status first = args->out_status[0];
    if (first < RK_COUNT(blamed) && blamed[first])
        return rk_invalid(error, "%s; it is %g", rankd_row_status_text(first), *blamed[first]);
    return RANKD_OK;
}

static rankd_status save(sampling *s, rankd_error *error) {
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (s->files[i].file && output_write(&s->files[i], piece_of_all(&s->results[i]), error))
            return RANKD_INVALID_ARGUMENT;
    return output_commit(s->files, FILE_COUNT, error);
}

static rankd_status name_failures(const rankd_sample_args *args, rankd_error *error) {
    uint64_t failures = 0;
    for (uint64_t row = 0; row < args->shape.rows; row++)
        if (args->out_status[row] && failures++ < MOST_FAILURES_NAMED)
            display_message("row %" PRIu64 ": %s", row,
                            rankd_row_status_text(args->out_status[row]));
    if (failures)
        return rk_invalid(error, "%" PRIu64 " of %" PRIu64 " rows failed and got token -1",
                          failures, args->shape.rows);
    return RANKD_OK;
}

static rankd_status run(const options *opts, rankd_error *error) {
    sampling s = {0};
    rankd_sample_args args;
    rankd_status status = sample_input_measure(&s.in, opts, error);
    if (!status)
        status = open_files(&s, opts, error);
    if (!status)
        status = command_connect(opts, &s.client, error);
    if (!status)
        status = lay_out(&s, opts->logprobs, opts->engine, error);
    if (!status)
        status = sample_input_read(&s.in, opts, &args, error);
    sample_input_close(&s.in);
    if (!status)
        status = draw(&s, opts, &args, error);
    if (!status)
        status = save(&s, error);
    if (!status && s.prints)
        print_draws(&args, s.results[TOKENS].axes > 0);
    if (!status)
        status = name_failures(&args, error);

    for (size_t i = 0; i < FILE_COUNT; i++)
        output_close(&s.files[i]);
    workspace_fini(&s.space);
    rankd_close(s.client);
    return status;
}

const command sample_command = {
    .name = "sample",
    .synopsis = " IN [--temperature T] [--top-k K] [--top-p P] [--seed SEED] [-o TOKENS]",
    .summary = "Draws a token from each row of logits.",
    .takes_input = true,
    .accepts = (OPTIONS_JOB & ~(OPTION(INDICES) | OPTION(MEMORY) | OPTION(BY) | OPTIONS_TABLE)) |
               OPTIONS_SAMPLING,
    .check = check,
    .run = run,
};
