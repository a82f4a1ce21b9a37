/* The libuv loop, which joins the sockets, the core and the engines. */
#ifndef RK_SERVER_H
#define RK_SERVER_H

#include "daemon/core/core.h"
#include "daemon/engine/engine.h"
#include "daemon/io/grpc/grpc.h"
#include "daemon/io/lobby.h"
#include "daemon/io/tls.h"
#include "daemon/options.h"

#include <pthread.h>
#include <sys/un.h>
#include <uv.h>

/* Checks what parsing the options cannot: that TLS has all it needs, in files that can be used. */
rankd_status rk_server_check(const rk_options *options, rankd_error *error);

/* Serves until SIGTERM or SIGINT, then drains. Fails only while starting. After a device fault it
 * executes the program again with `argv`. */
rankd_status rk_server_run(const rk_options *options, char **argv, rankd_error *error);

/* The rest is for the files of this folder. */

typedef struct rk_server rk_server;

enum { RK_MAX_LISTENERS = 16 };

typedef enum rk_listener_kind {
    RK_LISTENER_LOCAL,
    RK_LISTENER_TLS,
    RK_LISTENER_GRPC,
    RK_LISTENER_METRICS
} rk_listener_kind;

typedef struct rk_listener {
    int socket; /* -1 once it is closed */
    rk_listener_kind kind;
    bool owns_path;
    uv_poll_t poll;
    uv_timer_t pause;
} rk_listener;

/* A socket that one program leaves to the next. */
typedef struct rk_named_socket {
    int socket;
    char name[32];
} rk_named_socket;

/* Finished jobs, on their way from any thread to the loop. */
typedef struct rk_mailbox {
    pthread_mutex_t lock;
    rk_link jobs;
    bool loop_sleeps; /* otherwise it will look in without being rung for */
    uv_async_t doorbell;
} rk_mailbox;

struct rk_server {
    const rk_options *options;
    char **argv;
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
    rk_link connections, http_exchanges;
    size_t http_count;
    rk_certificates *certificates; /* NULL without TLS */
    rk_lobby handshakes, farewells;
    unsigned handshake_steps; /* in this turn */
    rk_grpc_server grpc;

    uv_signal_t signals[3];
    uv_timer_t deadline_timer, drain_timer, grace_timer, stall_timer, health_timer, watchdog_timer;
    uint64_t deadline_ns, linger_until_ns;
    bool terminating; /* a signal has asked for that */
    bool stuck;       /* a job was overdue at the last check */
    bool recovering;  /* from a device fault */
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
/* What an inherited socket serves, by its name and its family. */
rk_listener_kind rk_inherited_kind(const rk_named_socket *inherited);
rankd_status rk_listeners_open(rk_server *server, rankd_error *error);
void rk_listeners_log(const rk_server *server);
void rk_listeners_accept_waiting(rk_server *server, rk_listener_kind kind);
void rk_listeners_close(rk_server *server, bool metrics_too);
/* Leaves new clients waiting in the backlog. */
void rk_listeners_pause(rk_server *server);
/* Passes the sockets, which must all be open, to the program that is about to be executed. */
void rk_listeners_bequeath(const rk_server *server);

/* recovery.c */
void rk_recovery_start(rk_server *server);
/* Checks on the running jobs from now on, for as long as there are any. */
void rk_recovery_watch_jobs(rk_server *server);
/* After an error from an engine: starts to recover if the engine is broken for good. */
void rk_recovery_examine(rk_server *server, unsigned engine);
_Noreturn void rk_recovery_finish(rk_server *server);
/* Whether every engine works and makes progress. */
bool rk_server_is_healthy(const rk_server *server);

/* http.c. It takes the socket over. */
void rk_http_open(rk_server *server, int socket);
void rk_http_close_all(rk_server *server);

/* systemd.c */
/* Returns how many there are, which may be more than `capacity`. */
size_t rk_systemd_inherit(rk_named_socket *sockets, size_t capacity);
void rk_systemd_bequeath(rk_named_socket *sockets, size_t count);
/* Does nothing if there is no manager. */
void rk_systemd_notify(const char *state);
/* 0 if there is no watchdog. */
uint64_t rk_systemd_watchdog_ms(void);

/* access.c */
/* Leaves `loaded` NULL if nothing asks for TLS. */
rankd_status rk_access_load(const rk_options *options, rk_certificates **loaded,
                            rankd_error *error);
/* Logs how it went. */
void rk_access_reload(rk_server *server);
bool rk_access_needs_tls(const rk_options *options, rk_listener_kind kind);
/* For the peer of a unix socket. */
rankd_status rk_access_check_user(const rk_options *options, int socket, rankd_error *error);

/* handshake.c and farewell.c. Beginning takes the socket over. */
void rk_handshakes_start(rk_server *server);
void rk_handshake_begin(rk_server *server, int socket, rk_listener_kind kind);
/* Closes all but gRPC's, whose first call may be on its way. */
void rk_handshakes_drain(rk_server *server);
void rk_farewells_start(rk_server *server);
void rk_farewell_begin(rk_server *server, int socket);

/* connection.c */
/* Takes over a unix socket, or a TCP socket and any stream after their handshake. */
void rk_connection_serve(rk_server *server, int socket, rk_tls *tls, rk_listener_kind kind);
/* Sends what sessions have to say, closes those that are over, and says whether there were any. */
bool rk_connections_flush_changed(rk_server *server);
void rk_connections_close_all(rk_server *server);

#endif
