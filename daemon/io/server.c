/* The loop's life: starting, one turn after each batch of events, and draining. */
#include "daemon/io/server.h"

#include "daemon/core/hangs.h"
#include "daemon/core/turn.h"
#include "daemon/io/access.h"
#include "daemon/io/closing.h"
#include "daemon/io/connection.h"
#include "daemon/io/engines.h"
#include "daemon/io/handshake.h"
#include "daemon/io/http.h"
#include "daemon/io/listener.h"
#include "daemon/io/lost_gpus.h"
#include "daemon/io/memory.h"
#include "daemon/io/recovery.h"
#include "daemon/io/reload.h"
#include "daemon/io/systemd.h"
#include "daemon/log.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

/* After a reply the loop polls this long: a client that calls in a loop is back by then, and need
 * not wait for the loop to wake. */
enum { LINGER_NS = 30000 };
/* One finished job can start another for as long as a chain lasts. After this long the loop looks
 * at its sockets in between. In a short turn it looks after each. */
enum { TURN_NS = 100000 };
/* While it polls words in shared memory, the loop looks at its sockets this often. */
enum { WORDS_NS = 6000 };
/* A gRPC call that was on its way when draining began has this long to arrive. */
enum { GRACE_MS = 1000 };
/* Past the drain-timeout, how often to look whether the sorts in place have been answered. */
enum { IN_PLACE_CHECK_MS = 10 };

static void wake_only(uv_timer_t *timer) {
    rk_server *server = timer->loop->data;
    server->deadline_ns = RK_NEVER;
    uv_stop(timer->loop); /* it may have fired just before the loop would block */
}

static void arm_deadline(rk_server *server, uint64_t deadline_ns, uint64_t now_ns) {
    if (deadline_ns >= server->deadline_ns) /* an early wake-up costs less than moving the timer */
        return;
    server->deadline_ns = deadline_ns;
    uv_timer_start(&server->deadline_timer, wake_only, rk_ceil_div(deadline_ns - now_ns, 1000000),
                   0);
}

/* Does what the last events made possible. Returns whether the loop should go on polling. */
static bool turn(rk_server *server) {
    rk_grpc_server_set_healthy(&server->grpc,
                               rk_server_is_healthy(server) && !rk_server_lacks_gpus(server));
    const bool is_short = rk_connections_need_short_turns(server);
    rk_core_shorten_turns(server->core, is_short);
    for (uint64_t start_ns = uv_hrtime(), now_ns = start_ns;; now_ns = uv_hrtime()) {
        uint64_t next_ns = rk_core_advance(server->core, now_ns);
        if (next_ns > now_ns)
            arm_deadline(server, next_ns, now_ns);
        bool polling = rk_engines_assist(server) || next_ns <= now_ns;
        /* A sent reply may let paused input through. A finished job frees a slot or a chain's next
         * step, which starts before the job's reply is written. */
        bool flushed = rk_connections_flush_changed(server);
        if (flushed && rk_polling_pays(&server->polling, now_ns / 1000))
            server->linger_until_ns = uv_hrtime() + LINGER_NS;
        bool polls_words = next_ns <= now_ns && now_ns < start_ns + WORDS_NS;
        if (!rk_engines_collect(server) && !flushed && !polls_words)
            return polling || now_ns < server->linger_until_ns;
        if (is_short || now_ns >= start_ns + TURN_NS)
            return true;
    }
}

static void close_what_is_left(uv_timer_t *timer) {
    rk_server *server = timer->loop->data;
    if (rk_core_works_in_place(server->core, 0)) {
        uv_timer_start(timer, close_what_is_left, IN_PLACE_CHECK_MS, 0);
        return;
    }
    rk_connections_flush_changed(server);
    rk_connections_close_all(server);
    rk_pending_close_all(&server->handshakes);
    rk_pending_close_all(&server->closing);
    uv_stop(timer->loop);
}

static void give_up_draining(uv_timer_t *timer) {
    rk_server *server = timer->loop->data;
    rk_log(RK_LOG_WARNING, "closing the connections that are left, and cancelling their requests");
    if (!server->recovering)
        rk_core_fail(server->core,
                     &(rankd_error){RANKD_UNAVAILABLE,
                                    "the daemon is stopping, and could not wait for the request"});
    uv_stop(timer->loop); /* so that those answers go out now */
    close_what_is_left(timer);
}

static void end_grace(uv_timer_t *timer) {
    rk_server *server = timer->loop->data;
    rk_pending_close_all(&server->handshakes);
    rk_grpc_server_shut(&server->grpc);
    uv_stop(timer->loop);
}

static void drain(rk_server *server) {
    rk_lost_gpus_stop(server);
    rk_handshakes_drain(server);
    rk_core_drain(server->core);
    rk_grpc_server_drain(&server->grpc);
    uv_timer_start(&server->grace_timer, end_grace, GRACE_MS, 0);
}

static const int stop_signals[] = {SIGTERM, SIGINT};

static void on_signal(uv_signal_t *signal, int number) {
    (void)number;
    rk_server *server = signal->loop->data;
    uint64_t timeout_ms = server->terminating ? 0 : server->options->drain_timeout_ms;
    uv_timer_start(&server->drain_timer, give_up_draining, timeout_ms, 0);
    if (server->terminating)
        return;
    rk_log(RK_LOG_INFO, "draining for at most %g s; a second signal cuts that short",
           (double)timeout_ms / 1000);
    server->terminating = true;
    rk_systemd_notify("STOPPING=1");
    /* A proxy sends a call as soon as it has connected, and would lose it with the backlog. */
    rk_listeners_accept_waiting(server, RK_LISTENER_GRPC);
    rk_listeners_close(server, false);
    drain(server);
}

/* Only a new process can open the GPUs that have come back. New clients wait for it. */
static void drain_to_restart(rk_server *server) {
    rk_log(RK_LOG_INFO, "the GPUs are back; restarting to use them");
    server->restarting = true;
    uv_timer_start(&server->drain_timer, give_up_draining, server->options->drain_timeout_ms, 0);
    rk_listeners_pause(server);
    drain(server);
}

static void announce(rk_server *server) {
    rk_listeners_log(server);
    if (rk_server_lacks_gpus(server)) {
        rk_log(RK_LOG_WARNING, "not ready: %u of %u GPUs are usable; trying again until all are",
               server->gpu_count, server->expected_gpus);
        rk_systemd_notify("STATUS=Not ready: waiting for a GPU");
    } else {
        rk_log(RK_LOG_INFO, "ready");
        rk_systemd_notify(server->gpu_count ? "READY=1\nSTATUS=Serving from the GPU"
                                            : "READY=1\nSTATUS=Serving from the CPU");
    }
}

static uint64_t draw_entropy(void *context) {
    (void)context;
    uint64_t bits;
    if (TEMP_FAILURE_RETRY(getrandom(&bits, sizeof bits, 0)) != sizeof bits)
        abort(); /* as arc4random_buf() would, which a portable wheel cannot count on */
    return bits;
}

static rankd_status start(rk_server *server, rankd_error *error) {
    const rk_options *options = server->options;
    uv_timer_init(&server->loop, &server->deadline_timer);
    uv_timer_init(&server->loop, &server->drain_timer);
    uv_timer_init(&server->loop, &server->grace_timer);
    uv_timer_init(&server->loop, &server->stall_timer);
    for (size_t i = 0; i < RK_COUNT(stop_signals); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, stop_signals[i]);
    }

    /* Listen first: a bad address fails at once, and clients queue up while the GPUs warm. */
    if (rk_reload_start(server, error) || rk_access_load(options, &server->certificates, error) ||
        rk_listeners_open(server, error))
        return error->status;

    rk_core_config config = {.host = {.context = server, .draw_entropy = draw_entropy},
                             .fence_poll_ns = options->fence_poll_ms * 1000000,
                             .hang_timeout_ns = options->hang_timeout_ms * 1000000,
                             .started_ns = uv_hrtime()};
    if (rk_engines_start(server, &config, error))
        return error->status;
    rk_memory_serve(server, &config.host);
    server->core = rk_core_create(&config);
    if (!server->core)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for the core");
    rk_grpc_server_init(&server->grpc, &server->fitted.limits, rk_core_refusals(server->core));
    rk_handshakes_start(server);
    rk_closing_start(server);
    rk_recovery_start(server);
    rk_lost_gpus_start(server);
    if (options->engine == RANKD_ENGINE_CUDA && !server->gpu_count)
        rk_listeners_pause(server); /* its CPU engine is there only for the sake of the metrics */
    announce(server);
    return RANKD_OK;
}

/* A client may have been woken on this very CPU. */
static void yield(rk_server *server) {
    uint64_t start_us = uv_hrtime() / 1000;
    if (!rk_polling_pays(&server->polling, start_us) ||
        !rk_polling_yield_is_due(&server->polling, start_us))
        return;
    sched_yield();
    rk_polling_note_yield(&server->polling, start_us, uv_hrtime() / 1000);
}

static void serve(rk_server *server) {
    for (;;) {
        if (server->gpus_are_back && !server->restarting && !server->terminating)
            drain_to_restart(server);
        bool polling = turn(server);
        bool idle =
            rk_core_idle(server->core) && !server->handshakes.count && !server->closing.count;
        if (server->recovering && !rk_core_has_jobs(server->core))
            rk_recovery_finish(server);
        if (server->terminating && idle)
            break;
        if (server->restarting && idle)
            rk_recovery_finish(server);
        server->handshake_steps = 0;
        if (polling)
            yield(server);
        uv_run(&server->loop,
               !polling && rk_engines_let_loop_sleep(server) ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    }
    rk_log(RK_LOG_INFO, "stopped");
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Closing a signal's handle restores its default action, by which a late second signal would kill
 * a daemon that has stopped cleanly. */
static void close_handles(uv_loop_t *loop) {
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < RK_COUNT(stop_signals); i++)
        sigaddset(&held, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &held, NULL);
    uv_walk(loop, close_handle, NULL);
    for (size_t i = 0; i < RK_COUNT(stop_signals); i++)
        signal(stop_signals[i], SIG_IGN); /* for the driver's threads too */
}

rankd_status rk_server_run(const rk_options *options, char **argv, rankd_error *error) {
    rk_server server = {.options = options, .argv = argv, .hangups = -1, .deadline_ns = RK_NEVER};
    rk_list_init(&server.connections);
    rk_list_init(&server.http_exchanges);
    int result = uv_loop_init(&server.loop);
    if (result)
        return rk_fail(error, RANKD_INTERNAL, "cannot start the loop: %s", uv_strerror(result));
    server.loop.data = &server;

    rankd_status status = start(&server, error);
    if (!status) {
        serve(&server);
        rk_http_close_all(&server);
        rk_core_destroy(server.core);
    }
    rk_listeners_close(&server, true);
    rk_certificates_release(server.certificates);
    rk_engines_stop(&server);
    close_handles(&server.loop); /* first: timers and signals would need the core */
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    close(server.hangups);
    if (server.cgroup_statistics)
        fclose(server.cgroup_statistics);
    return status;
}
