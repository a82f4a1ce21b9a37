/* A rankctl command, and how it reaches the daemon. */
#ifndef RK_CLI_COMMAND_H
#define RK_CLI_COMMAND_H

#include "client/cli/options.h"

#include <rankd.h>

typedef struct command {
    const char *name;
    const char *synopsis; /* what follows the name */
    const char *summary;
    bool takes_input;
    option_set accepts; /* besides OPTIONS_GLOBAL */
    /* Optional. Finds mistakes of usage, before any file or the daemon is touched. */
    rankd_status (*check)(const options *opts, rankd_error *error);
    rankd_status (*run)(const options *opts, rankd_error *error);
} command;

extern const command sort_command, topk_command, sample_command, info_command, stats_command,
    bench_command;

/* Whether the address is a tls:// one. */
bool command_is_remote(const options *opts);

/* If there is no daemon at a local address, the error says how to start one. */
rankd_status command_connect(const options *opts, rankd_client **client, rankd_error *error);

/* Zeroed memory for arrays: a region, or the process's own where the connection has no regions. */
typedef struct workspace {
    void *data;
    size_t size_bytes;
    rankd_region *region;
} workspace;

rankd_status workspace_init(workspace *space, rankd_client *client, rankd_engine engine,
                            uint64_t size_bytes, rankd_error *error);
/* Creates a workspace that holds every array that is not NULL, and sets each one's `data`. */
rankd_status workspace_place(workspace *space, rankd_client *client, rankd_engine engine,
                             array *const *arrays, size_t count, rankd_error *error);
/* Does nothing to a zeroed workspace. */
void workspace_fini(workspace *space);

/* --engine and --timeout, for one request. */
rankd_options command_request_options(const options *opts);

#endif
