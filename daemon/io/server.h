/* The libuv loop, which joins the sockets, the core and the engines. */
#ifndef RK_SERVER_H
#define RK_SERVER_H

#include "daemon/core/core.h"
#include "daemon/engine/engine.h"
#include "daemon/options.h"

#include <pthread.h>
#include <sys/un.h>
#include <uv.h>

/* Serves until SIGTERM or SIGINT, then drains. Fails only while starting. */
rankd_status rk_server_run(const rk_options *options, rankd_error *error);

/* The rest is for the files of this folder. */

typedef struct rk_server rk_server;

typedef struct rk_listener {
    rk_server *server;
    int socket;
    struct sockaddr_un address;
    uv_poll_t poll;
    uv_timer_t pause;
} rk_listener;

/* Finished jobs, on their way from any thread to the loop. */
typedef struct rk_mailbox {
    pthread_mutex_t lock;
    rk_link jobs;
    bool loop_sleeps; /* otherwise it will look in without being rung for */
    uv_async_t doorbell;
} rk_mailbox;

struct rk_server {
    const rk_options *options;
    uv_loop_t loop;
    rk_core *core;

    rk_engine *engines[RK_MAX_ENGINES];
    unsigned engine_count;
    bool has_gpu;
    rankd_error no_gpu;
    rk_mailbox mailbox;
    uint64_t poll_until_ns;

    rk_listener listeners[RK_MAX_LISTENERS];
    size_t listener_count;
    rk_link connections;

    uv_signal_t signals[2];
    uv_timer_t deadline_timer, drain_timer;
    uint64_t deadline_ns, linger_until_ns;
    bool draining;
};

/* engines.c */
rankd_status rk_engines_start(rk_server *server, rk_core_config *config, rankd_error *error);
void rk_engines_stop(rk_server *server);
/* Hands finished jobs to the core, and says whether there were any. */
bool rk_engines_collect(rk_server *server);
/* Lends the engines this thread. Returns whether the loop should poll instead of sleeping. */
bool rk_engines_assist(rk_server *server);
/* False if a job has finished meanwhile. */
bool rk_engines_let_loop_sleep(rk_server *server);

/* memory.c */
void rk_memory_serve(rk_host *host);

/* listener.c */
rankd_status rk_listener_open(rk_listener *listener, rk_server *server, const char *address,
                              rankd_error *error);
void rk_listener_close(rk_listener *listener);

/* connection.c */
typedef struct rk_connection rk_connection;
/* Takes the socket over. */
void rk_connection_open(rk_server *server, int socket);
/* Sends what the session has, and closes the connection if it is over. */
void rk_connection_flush(rk_connection *connection);
void rk_connections_close_all(rk_server *server);

#endif
