/* The way of a file through the daemon: into a workspace, and from there into other files. */
#include "client/cli/job.h"

#include "client/cli/input.h"
#include "proto/error.h"
#include "proto/size.h"

enum { KEYS, INDICES, OUTPUT_COUNT };
enum { ARRAY_ALIGNMENT = 256 }; /* what cudaMalloc() gives, so the widest loads apply */

typedef struct resources {
    input in;
    output outputs[OUTPUT_COUNT];
    workspace space;
} resources;

rankd_status job_open_output(output *out, const char *path, const options *opts,
                             file_format input_format, rankd_error *error) {
    file_format format = opts->output_format;
    /* A file that is sorted in place keeps its format, even under a misleading name. */
    if (!format && strcmp(path, opts->operands[1]) != 0)
        format = format_of_path(path);
    return output_open(out, path, format ? format : input_format, error);
}

static rankd_status open_outputs(resources *held, const options *opts, rankd_error *error) {
    const char *paths[OUTPUT_COUNT] = {[KEYS] = opts->output, [INDICES] = opts->indices};
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (paths[i] && job_open_output(&held->outputs[i], paths[i], opts, held->in.format, error))
            return RANKD_INVALID_ARGUMENT;
    if (opts->output && opts->indices &&
        output_collides(&held->outputs[KEYS], &held->outputs[INDICES]))
        return rk_invalid(error, "-o and --indices both lead to %s; give each its own file",
                          opts->output);
    return RANKD_OK;
}

rankd_status job_place(rankd_client *client, array *const *arrays, size_t count, workspace *space,
                       rankd_error *error) {
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (arrays[i])
            size_bytes = rk_add(size_bytes, rk_round_up(array_bytes(arrays[i]), ARRAY_ALIGNMENT));
    rankd_status status = workspace_init(space, client, rk_max(size_bytes, ARRAY_ALIGNMENT), error);
    if (status)
        return status;
    char *next = space->data;
    for (size_t i = 0; i < count; i++)
        if (arrays[i]) {
            arrays[i]->data = next;
            next += rk_round_up(array_bytes(arrays[i]), ARRAY_ALIGNMENT);
        }
    return RANKD_OK;
}

static rankd_status lay_out(job *j, const job_kind *kind, bool wants_indices, resources *held,
                            rankd_error *error) {
    j->keys = held->in.layout.shape;
    uint64_t length = array_length(&j->keys), width = rk_min(kind->max_width, length);
    /* An empty array may claim any number of rows, and none of them needs a visit. */
    j->rows = array_count(&j->keys) ? rankd_rows(array_rows(&j->keys), length, 0) : rankd_array(0);
    j->out_keys = array_like(&j->keys, j->keys.dtype, width);
    j->out_indices = array_like(&j->keys, RANKD_I64, width);
    array *arrays[] = {&j->keys, kind->in_place ? NULL : &j->out_keys,
                       wants_indices ? &j->out_indices : NULL};
    rankd_status status = job_place(j->client, arrays, RK_COUNT(arrays), &held->space, error);
    if (kind->in_place)
        j->out_keys.data = j->keys.data;
    return status;
}

rankd_status job_save(output *outputs, const array *contents, size_t count, rankd_error *error) {
    rankd_status status = RANKD_OK;
    for (size_t i = 0; i < count && !status; i++)
        if (outputs[i].file)
            status = output_write(&outputs[i], &contents[i], error);
    for (size_t i = 0; i < count && !status; i++)
        if (outputs[i].file)
            status = output_commit(&outputs[i], error);
    return status;
}

rankd_status job_run(const job_kind *kind, const options *opts, rankd_error *error) {
    job j = {.request = command_request_options(opts)};
    resources held = {0};
    rankd_status status = input_open(&held.in, opts->operands[1], opts->format, opts->dtype, error);
    if (!status)
        status = open_outputs(&held, opts, error);
    bool prints = !opts->output && !output_is_stdout(&held.outputs[INDICES]);
    if (!status)
        status = command_connect(opts, &j.client, error);
    if (!status)
        status = lay_out(&j, kind, opts->indices || (prints && kind->prints_indices), &held, error);
    if (!status)
        status = input_read(&held.in, &j.keys, error);
    input_close(&held.in);
    if (!status)
        status = kind->call(&j, opts, error);
    if (!status)
        status = job_save(held.outputs, (array[]){j.out_keys, j.out_indices}, OUTPUT_COUNT, error);
    if (!status && prints)
        kind->print(&j);

    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_close(&held.outputs[i]);
    workspace_fini(&held.space);
    rankd_close(j.client);
    return status;
}
