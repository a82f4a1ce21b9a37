/* Chains: each has one of the connection's numbers, and remembers its latest step. */
#include "client/client.h"
#include "proto/error.h"

#include <stdlib.h>

rankd_status rankd_chain_create(rankd_client *client, rankd_chain **chain, rankd_error *error) {
    rankd_chain *made = *chain = calloc(1, sizeof *made);
    if (!made)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for a chain");
    pthread_mutex_lock(&client->lock);
    bool *vacancy = memchr(client->chain_is_taken, false, sizeof client->chain_is_taken);
    if (vacancy) {
        *vacancy = true;
        *made = (rankd_chain){.client = client,
                              .number = (uint32_t)(vacancy - client->chain_is_taken) + 1};
        client->references++;
    }
    pthread_mutex_unlock(&client->lock);
    if (vacancy)
        return RANKD_OK;
    free(made);
    *chain = NULL;
    return rk_fail(error, RANKD_TOO_LARGE, "the client has %d chains already; destroy one",
                   RK_MAX_CHAINS);
}

void rankd_chain_destroy(rankd_chain *chain) {
    if (!chain)
        return;
    pthread_mutex_lock(&chain->client->lock);
    chain->client->chain_is_taken[chain->number - 1] = false;
    pthread_mutex_unlock(&chain->client->lock);
    rk_client_release(chain->client);
    free(chain);
}

rankd_status rk_chain_follow(const rankd_chain *chain, const rankd_client *client,
                             rk_pb_Options *options, rankd_error *error) {
    if (chain->client != client)
        return rk_invalid(error, "the chain belongs to another client");
    if (chain->failure)
        return rk_fail(error, RANKD_ABORTED, "an earlier step of the request's chain failed: %s",
                       rankd_status_text(chain->failure));
    options->chain = chain->number;
    options->after = chain->latest_id;
    return RANKD_OK;
}
