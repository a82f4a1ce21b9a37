/* Requests whose answers the oracle has judged. */
#include "tests/soak/cases.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

rankd_status case_submit(rankd_client *client, const specimen *request, const void *inputs,
                         void *outputs, const rankd_options *options, rankd_request **submitted,
                         rankd_error *error) {
    rk_args args = specimen_at(request, inputs, outputs);
    switch (request->operation->code) {
    case RK_OP_SORT:
        return rankd_sort_submit(client, &args.sort, options, submitted, error);
    case RK_OP_TOPK:
        return rankd_topk_submit(client, &args.topk, options, submitted, error);
    default:
        return rankd_sample_submit(client, &args.sample, options, submitted, error);
    }
}

known_case case_prepare(rankd_client *client, specimen request) {
    known_case known = {request, malloc(request.output_bytes)};
    if (!known.answer)
        abort();
    case_poison(&known, known.answer);
    rankd_request *submitted;
    rankd_error error;
    if (case_submit(client, &request, request.inputs, known.answer, NULL, &submitted, &error) ||
        rankd_wait(submitted, NULL, &error) || !specimen_judge(&request, known.answer, &error))
        errx(EXIT_FAILURE, "%s: %s", request.operation->name, error.message);
    return known;
}

void case_destroy(known_case *known) {
    specimen_destroy(&known->request);
    free(known->answer);
}

void case_poison(const known_case *known, void *outputs) {
    memset(outputs, 0x7b, known->request.output_bytes);
}

bool case_matches(const known_case *known, const void *outputs) {
    return memcmp(outputs, known->answer, known->request.output_bytes) == 0;
}
