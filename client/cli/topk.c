/* rankctl topk. */
#include "client/cli/job.h"
#include "client/cli/print.h"
#include "proto/error.h"
#include "proto/operation.h"

static rankd_topk_args requirements(const options *opts) {
    return (rankd_topk_args){.size = sizeof(rankd_topk_args),
                             .smallest = opts->given & OPTION(SMALLEST),
                             .determinism = opts->determinism,
                             .tie_break = opts->tie_break,
                             .ordering = opts->ordering};
}

static rankd_status check(const options *opts, rankd_error *error) {
    if (!(opts->given & OPTION(K)))
        return rk_invalid(error, "topk needs to know how many keys to take, such as -k 10");
    /* A request without keys can fail only for how its requirements are paired. */
    rankd_topk_args args = requirements(opts);
    args.dtype = RANKD_F32;
    rk_args loaded;
    return rk_args_load(&rk_topk_operation, &args, &loaded, error);
}

static rankd_status call(const job *j, const options *opts, rankd_error *error) {
    rankd_topk_args args = requirements(opts);
    args.shape = j->rows;
    args.dtype = j->keys.dtype;
    args.k = array_count(&j->keys) ? array_length(&j->out_keys) : 0;
    args.keys = j->keys.data;
    args.out_keys = j->out_keys.data;
    args.out_indices = j->out_indices.data;
    return rankd_topk(j->client, &args, &j->request, NULL, error);
}

static void print(const job *j) {
    print_ranking(&j->out_keys, &j->out_indices);
}

static rankd_status run(const options *opts, rankd_error *error) {
    job_kind kind = {.prints_indices = true, .max_width = opts->k, .call = call, .print = print};
    return job_run(&kind, opts, error);
}

const command topk_command = {
    .name = "topk",
    .synopsis = " IN -k K [--smallest] [-o VALUES] [--indices FILE]",
    .summary = "Takes the K largest keys along the last axis, best first.",
    .takes_input = true,
    .accepts = OPTIONS_JOB | OPTION(K) | OPTION(SMALLEST) | OPTION(DETERMINISM) |
               OPTION(TIE_BREAK) | OPTION(ORDERING),
    .check = check,
    .run = run,
};
