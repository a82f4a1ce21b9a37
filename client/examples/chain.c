/* Counts how often each key occurs, by a chain whose sorted keys stay in the daemon. */
#include <inttypes.h>
#include <rankd.h>
#include <stdio.h>

enum { LENGTH = 8 };

static const uint32_t keys[LENGTH] = {7, 3, 7, 9, 3, 7, 1, 9};
static uint32_t distinct[LENGTH];
static int64_t counts[LENGTH], groups;

/* `sorted` lies in a resident buffer: an address for arguments, which cannot be read here. */
static rankd_status count(rankd_client *client, rankd_chain *chain, void *sorted,
                          rankd_error *error) {
    rankd_options step = {.size = sizeof step, .chain = chain};
    rankd_sort_args sort = {.size = sizeof sort,
                            .shape = rankd_array(LENGTH),
                            .dtype = RANKD_U32,
                            .keys = keys,
                            .out_keys = sorted};
    rankd_group_args group = {.size = sizeof group,
                              .shape = rankd_array(LENGTH),
                              .dtype = RANKD_U32,
                              .keys = sorted,
                              .out_keys = distinct,
                              .out_lengths = counts,
                              .out_count = &groups};
    rankd_request *sorting;
    rankd_status status = rankd_sort_submit(client, &sort, &step, &sorting, error);
    if (status != RANKD_OK)
        return status;
    status = rankd_group(client, &group, &step, NULL, error);
    rankd_status of_sort = rankd_wait(sorting, NULL, error); /* the cause of any RANKD_ABORTED */
    return of_sort != RANKD_OK ? of_sort : status;
}

int main(void) {
    rankd_client *client = NULL;
    rankd_region *buffer = NULL;
    rankd_chain *chain = NULL;
    rankd_error error;
    bool failed = rankd_connect(NULL, NULL, &client, &error) ||
                  rankd_resident_create(client, sizeof keys, NULL, &buffer, &error) ||
                  rankd_chain_create(client, &chain, &error) ||
                  count(client, chain, rankd_region_data(buffer), &error);
    rankd_chain_destroy(chain);
    rankd_region_destroy(buffer);
    rankd_close(client);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    for (int64_t i = 0; i < groups; i++)
        printf("%" PRIu32 ": %" PRId64 "\n", distinct[i], counts[i]);
    return 0;
}
