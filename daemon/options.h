/* The daemon's options. */
#ifndef RK_OPTIONS_H
#define RK_OPTIONS_H

#include "daemon/core/limits.h"

#include <rankd_types.h>
#include <stdio.h>

enum { RK_MAX_LISTENERS = 8 };

typedef struct rk_address_list {
    const char *items[RK_MAX_LISTENERS];
    size_t count;
} rk_address_list;

typedef struct rk_options {
    rk_address_list listen;
    rankd_engine engine;
    uint64_t memory_limit_bytes, cpu_threads, drain_timeout_s, fence_poll_ms;
    rk_limits limits;
    bool help, version;
} rk_options;

/* The options point into `argv`. */
rankd_status rk_options_parse(int argc, char **argv, rk_options *options, rankd_error *error);

void rk_options_print_help(FILE *stream);

#endif
