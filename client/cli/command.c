/* How a command reaches the daemon. */
#include "client/cli/command.h"

#include "proto/error.h"
#include "proto/size.h"

rankd_status command_connect(const options *opts, rankd_client **client, rankd_error *error) {
    rankd_connect_options connect = {.size = sizeof connect,
                                     .timeout_ms = rk_ceil_div(opts->timeout_us, 1000)};
    rankd_error cause;
    rankd_status status = rankd_connect(opts->address, &connect, client, &cause);
    if (status)
        rk_error_set(error, status, "%s%s", cause.message,
                     status != RANKD_UNAVAILABLE ? ""
                                                 : "\nTo start a daemon and use it:\n"
                                                   "  rankd --listen unix:$HOME/rankd.sock &\n"
                                                   "  export RANKD_ADDRESS=unix:$HOME/rankd.sock");
    return status;
}

rankd_options command_request_options(const options *opts) {
    return (rankd_options){
        .size = sizeof(rankd_options), .engine = opts->engine, .timeout_us = opts->timeout_us};
}
