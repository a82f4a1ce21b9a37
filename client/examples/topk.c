/* The three best of some scores, from the daemon at $RANKD_ADDRESS. */
#include <inttypes.h>
#include <rankd.h>
#include <stdio.h>

int main(void) {
    const float scores[] = {0.5f, 2.25f, -1.0f, 9.0f, 2.25f, 0.0f};
    float best[3];
    int64_t indices[3];
    rankd_topk_args args = {.size = sizeof args,
                            .shape = rankd_array(6),
                            .dtype = RANKD_F32,
                            .k = 3,
                            .keys = scores,
                            .out_keys = best,
                            .out_indices = indices};

    rankd_client *client = NULL;
    rankd_error error;
    rankd_status status = rankd_connect(NULL, NULL, &client, &error);
    if (status == RANKD_OK)
        status = rankd_topk(client, &args, NULL, NULL, &error);
    rankd_close(client);
    if (status != RANKD_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    for (int i = 0; i < 3; i++)
        printf("scores[%" PRId64 "] = %g\n", indices[i], best[i]);
    return 0;
}
