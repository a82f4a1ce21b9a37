/* rankctl sort. */
#include "client/cli/job.h"
#include "client/cli/print.h"

static rankd_status call(const job *j, const options *opts, rankd_error *error) {
    rankd_sort_args args = {.size = sizeof args,
                            .shape = j->rows,
                            .dtype = j->keys.dtype,
                            .descending = opts->given & OPTION(DESCENDING),
                            .keys = j->keys.data,
                            .out_keys = j->out_keys.data,
                            .out_indices = j->out_indices.data};
    return rankd_sort(j->client, &args, &j->request, NULL, error);
}

static void print(const job *j) {
    print_keys(&j->out_keys);
}

static rankd_status run(const options *opts, rankd_error *error) {
    job_kind kind = {.in_place = true, .max_width = UINT64_MAX, .call = call, .print = print};
    return job_run(&kind, opts, error);
}

const command sort_command = {
    .name = "sort",
    .synopsis = " IN [-o OUT] [--descending] [--indices FILE]",
    .summary = "Sorts along the last axis. Equal keys keep their order.",
    .takes_input = true,
    .accepts = OPTIONS_JOB | OPTION(DESCENDING),
    .run = run,
};
