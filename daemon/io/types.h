/* The server's data, which all files of this folder work on, on the loop's thread. */
#ifndef RK_IO_TYPES_H
#define RK_IO_TYPES_H

#include "daemon/core/core.h"
#include "daemon/engine/engine.h"
#include "daemon/fit.h"
#include "daemon/io/grpc/grpc.h"
#include "daemon/io/pending.h"
#include "daemon/io/sockets.h"
#include "proto/base/polling.h"

#include <pthread.h>
#include <uv.h>

typedef struct rk_server rk_server;

typedef struct rk_listener {
    int socket; /* -1 once it is closed */
    rk_listener_kind kind;
    ino_t own_file; /* the inode of the socket file that the daemon created, or 0 */
    uv_poll_t poll;
    uv_timer_t pause;
} rk_listener;

/* Finished jobs, on their way from any thread to the loop. */
typedef struct rk_mailbox {
    pthread_mutex_t lock;
    rk_link jobs;
    bool loop_sleeps; /* if not, it will collect the jobs without being woken */
    uv_async_t wakeup;
} rk_mailbox;

struct rk_server {
    const rk_options *options;
    rk_fitted_limits fitted; /* which are the limits in force */
    char **argv;
    uv_loop_t loop;
    rk_core *core;

    rk_engine *engines[RK_MAX_ENGINES];
    unsigned engine_count;
    unsigned gpu_count, expected_gpus;
    rankd_error no_gpu;
    rk_mailbox mailbox;
    uint64_t poll_until_ns;

    FILE *cgroup_statistics;   /* or NULL */
    uint64_t own_shared_bytes; /* that the cgroup was charged for before any client came */

    rk_listener listeners[RK_MAX_LISTENERS];
    size_t listener_count;
    rk_link connections, http_exchanges;
    size_t http_count;
    int last_reader; /* the socket from which the loop last read */
    uint64_t short_turns_until_ms;
    rk_certificates *certificates; /* NULL without TLS */
    rk_pending_set handshakes, closing;
    unsigned handshake_steps; /* in this turn */
    rk_grpc_server grpc;

    int hangups; /* a signalfd for SIGHUP */
    uv_poll_t hangup_poll;
    uv_signal_t signals[2];
    uv_timer_t deadline_timer, drain_timer, grace_timer, stall_timer, health_timer, watchdog_timer;
    uint64_t deadline_ns, linger_until_ns;
    rk_polling polling;
    bool terminating; /* since SIGTERM or SIGINT */
    bool stuck;       /* a hung job had not stopped at the last check */
    bool recovering;  /* from a device fault */

    pid_t probe; /* that looks for the missing GPUs, or 0 */
    uv_timer_t probe_timer;
    uint64_t probe_pause_ms;
    bool gpus_are_back;
    bool restarting; /* to use them, once the accepted requests have been answered */
};

/* Whether every engine works and makes progress. */
static inline bool rk_server_is_healthy(const rk_server *server) {
    return !server->stuck && !server->recovering;
}

/* Whether untouched-memory is its cgroup's default, which counts only what that cgroup pays for. */
static inline bool rk_server_follows_cgroup(const rk_server *server) {
    return server->fitted.limits.untouched_memory && !server->options->limits.untouched_memory;
}

/* While it does, it is not ready. */
static inline bool rk_server_lacks_gpus(const rk_server *server) {
    return server->gpu_count < server->expected_gpus;
}

#endif
