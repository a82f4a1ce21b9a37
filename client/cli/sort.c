/* rankctl sort. */
#include "client/cli/merge.h"
#include "client/cli/table/table_job.h"

static rankd_status sort_rows(job *j, const job_rows *rows, rankd_error *error) {
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rows->shape,
                            .dtype = rows->keys.dtype,
                            .descending = j->opts->given & OPTION(DESCENDING),
                            .keys = rows->keys.data,
                            .out_keys = rows->out_keys.data,
                            .out_indices = rows->out_indices.data};
    return rankd_sort(j->client, &args, &j->request, NULL, error);
}

static rankd_status sort_records(job *j, const job_rows *rows, rankd_error *error) {
    rankd_sort_records_args args = {.size = sizeof args,
                                    .shape = rows->shape,
                                    .order = j->by.order,
                                    .records = rows->keys.data,
                                    .out_records = rows->out_keys.data,
                                    .out_indices = rows->out_indices.data};
    return rankd_sort_records(j->client, &args, &j->request, NULL, error);
}

static rankd_status work(job *j, rankd_error *error) {
    if (table_job_is_wanted(j))
        return table_job_run(j, j->opts->given & OPTION(DESCENDING), UINT64_MAX, error);
    const array *keys = &j->in.layout.shape;
    if (input_measure(&j->in, j->opts->temp_dir, error) ||
        job_find_order(j, j->opts->given & OPTION(DESCENDING), error) ||
        job_forbid_ties(j, array_length(keys), error) || job_expect(j, array_length(keys), error))
        return RANKD_INVALID_ARGUMENT;
    bool in_place = !keys->record;
    if (!job_rows_that_fit(j, array_length(keys), in_place))
        return merge_sort(j, error);
    job_show_progress(j, "sorting", 0);
    return job_by_rows(j, in_place, keys->record ? sort_records : sort_rows, error);
}

static rankd_status run(const options *opts, rankd_error *error) {
    return job_run(opts, false, work, error);
}

const command sort_command = {
    .name = "sort",
    .synopsis = " IN [-o OUT] [--descending] [--by FIELDS] [--indices FILE] [--memory SIZE]",
    .summary =
        "Sorts an array along its last axis, or a table's rows. Equal keys keep their order.",
    .takes_input = true,
    .accepts = OPTIONS_JOB | OPTION(DESCENDING),
    .run = run,
};
