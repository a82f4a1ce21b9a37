/* A client's socket. It is polled and read with recvmsg() rather than as a libuv stream, which
 * would queue unasked-for descriptors without limit. */
#include "daemon/io/connection.h"

#include "daemon/core/outbox.h"
#include "daemon/io/access.h"
#include "daemon/io/closing.h"
#include "daemon/io/peer.h"
#include "daemon/io/protocol.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One connection's share of a turn of the loop, in each direction. */
enum { BYTES_PER_TURN = 256 << 10, SEND_PARTS = 128, DESCRIPTORS_PER_READ = 8 };
/* What the loop reads from a connection in a short turn. A full share of fresh pages takes it
 * several times as long as a small job does. */
enum { BYTES_PER_SHORT_TURN = 16 << 10 };
/* Turns are short for a while after the loop goes from one connection to another's small call. */
enum { SMALL_CALL_BYTES = 32 << 10, SHORT_TURNS_MS = 10 };
/* However short a TLS record is, it uses up this much of a share. */
enum { LEAST_RECORD_BYTES = 4 << 10 };
/* While the daemon waits for any client, it checks all connections this many times in each
 * stall-timeout. */
enum { STALL_CHECKS = 8 };

typedef struct rk_connection {
    uv_poll_t poll;
    rk_link link;
    rk_protocol protocol;
    rk_tls *tls; /* or NULL */
    int socket;
    int events;            /* that it is polled for */
    unsigned quiet_checks; /* the checks for a stall since a byte last moved */
    bool stalled;          /* so it has been refused, and counted once */
    bool closes_slowly;    /* a plain close() could lose the last bytes that were sent */
} rk_connection;

static void flush(rk_connection *connection);
static void on_event(uv_poll_t *poll, int status, int events);
static void check_stalls(uv_timer_t *timer);

static rk_server *server_of(const rk_connection *connection) {
    return connection->poll.loop->data;
}

static void on_closed(uv_handle_t *poll) {
    free(poll->data);
}

/* Ends all but the socket. The struct lasts until the current callback returns. */
static void release(rk_connection *connection) {
    rk_list_remove(&connection->link);
    rk_protocol_close(connection->protocol);
    rk_tls_destroy(connection->tls);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
}

static void connection_close(rk_connection *connection) {
    release(connection);
    close(connection->socket);
}

/* Closes a connection whose session has sent everything. */
static void finish(rk_connection *connection) {
    if (connection->tls)
        rk_tls_finish(connection->tls);
    release(connection);
    if (connection->closes_slowly)
        rk_closing_begin(server_of(connection), connection->socket);
    else
        close(connection->socket);
}

void rk_connections_close_all(rk_server *server) {
    RK_LIST_FOR_EACH (at, &server->connections)
        connection_close(RK_CONTAINER(at, rk_connection, link));
}

void rk_connections_close_untrusted(rk_server *server) {
    RK_LIST_FOR_EACH (at, &server->connections) {
        rk_connection *connection = RK_CONTAINER(at, rk_connection, link);
        if (connection->tls && !rk_tls_is_trusted(connection->tls, server->certificates))
            connection_close(connection);
    }
}

static bool awaits_client(const rk_connection *connection) {
    return rk_protocol_awaits_client(connection->protocol) ||
           (connection->tls && rk_protocol_wants_input(connection->protocol) &&
            rk_tls_is_mid_record(connection->tls));
}

static void watch_for_stall(const rk_connection *connection) {
    rk_server *server = server_of(connection);
    if (uv_is_active((uv_handle_t *)&server->stall_timer) || !awaits_client(connection))
        return;
    uint64_t period_ms = server->fitted.limits.stall_timeout_s * 1000 / STALL_CHECKS;
    uv_timer_start(&server->stall_timer, check_stalls, period_ms, period_ms);
}

static bool can_receive(const rk_connection *connection, bool has_output) {
    return rk_protocol_wants_input(connection->protocol) &&
           !(connection->tls && has_output && rk_tls_owes_key_update(connection->tls));
}

static void watch(rk_connection *connection, bool has_output) {
    /* A deferred session will want input again in a moment, and changing the events is slow. */
    bool reads = can_receive(connection, has_output) ||
                 (!has_output && rk_session_is_deferred(connection->protocol.session));
    int events = (reads ? UV_READABLE : 0) | (has_output ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_event);
    connection->events = events;
    watch_for_stall(connection);
}

static ssize_t receive_message(rk_connection *connection, struct iovec space) {
    int descriptors[DESCRIPTORS_PER_READ];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptors)];
    struct msghdr message = {.msg_iov = &space,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(connection->socket, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size;
    size_t count = 0;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof *descriptors;
        memcpy(descriptors, CMSG_DATA(rights), count * sizeof *descriptors);
    }
    /* The kernel drops a descriptor that would pass the process's limit on open files. */
    if ((message.msg_flags & MSG_CTRUNC) && count < DESCRIPTORS_PER_READ)
        descriptors[count++] = -1;
    rk_protocol_received(connection->protocol, (size_t)size, descriptors, count, uv_hrtime());
    return size;
}

/* This and the next two return false once the client has gone. */
static bool receive_bytes(rk_connection *connection, size_t *left) {
    while (*left && rk_protocol_wants_input(connection->protocol)) {
        struct iovec space = rk_protocol_space(connection->protocol);
        space.iov_len = rk_min(space.iov_len, *left);
        ssize_t size = receive_message(connection, space);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        *left -= (size_t)size;
        if ((size_t)size < space.iov_len)
            break;
    }
    return true;
}

/* Finishes its last record even past `left`, since no event would come for the rest. */
static bool receive_records(rk_connection *connection, size_t *left) {
    while (rk_protocol_wants_input(connection->protocol) &&
           (*left || rk_tls_buffered_bytes(connection->tls))) {
        ssize_t size = rk_tls_receive(connection->tls, rk_protocol_space(connection->protocol));
        if (size < 0)
            return errno == EAGAIN;
        rk_protocol_received(connection->protocol, (size_t)size, NULL, 0, uv_hrtime());
        *left -= rk_min(*left, rk_max((size_t)size, LEAST_RECORD_BYTES));
    }
    return true;
}

bool rk_connections_need_short_turns(const rk_server *server) {
    return uv_now(&server->loop) < server->short_turns_until_ms;
}

static bool receive(rk_connection *connection) {
    rk_server *server = server_of(connection);
    size_t share = rk_connections_need_short_turns(server) ? BYTES_PER_SHORT_TURN : BYTES_PER_TURN;
    size_t left = share;
    connection->quiet_checks = 0;
    if (!(connection->tls ? receive_records : receive_bytes)(connection, &left))
        return false;
    if (left && share - left < SMALL_CALL_BYTES && server->last_reader != connection->socket)
        server->short_turns_until_ms = uv_now(&server->loop) + SHORT_TURNS_MS;
    server->last_reader = connection->socket;
    watch(connection, connection->events & UV_WRITABLE);
    return true;
}

static void on_event(uv_poll_t *poll, int status, int events) {
    rk_connection *connection = poll->data;
    if (status < 0 || ((events & UV_READABLE) && !receive(connection)))
        connection_close(connection);
    else if (events & UV_WRITABLE)
        flush(connection);
}

static void flush(rk_connection *connection) {
    struct iovec parts[SEND_PARTS];
    struct msghdr message = {.msg_iov = parts};
    for (size_t sent = 0;
         (message.msg_iovlen = rk_protocol_output(connection->protocol, parts, SEND_PARTS)) &&
         sent < BYTES_PER_TURN;) {
        ssize_t size = connection->tls ? rk_tls_send(connection->tls, parts, message.msg_iovlen)
                                       : sendmsg(connection->socket, &message, MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN)
            break;
        if (size < 0) {
            connection_close(connection);
            return;
        }
        sent += (size_t)size;
        connection->quiet_checks = 0;
        rk_protocol_sent(connection->protocol, (size_t)size, uv_hrtime());
    }
    bool has_output = message.msg_iovlen > 0;
    /* Input may have paused in the middle of a record, and can go on now. */
    if (connection->tls && can_receive(connection, has_output) &&
        !receive_records(connection, &(size_t){0}))
        connection_close(connection);
    else if (rk_protocol_over(connection->protocol))
        finish(connection);
    else
        watch(connection, has_output);
}

bool rk_connections_flush_changed(rk_server *server) {
    bool any = false;
    for (rk_connection *changed; (changed = rk_core_next_changed(server->core)); any = true)
        flush(changed);
    return any;
}

static void end_stall(rk_connection *connection) {
    rk_server *server = server_of(connection);
    rk_core_refusals(server->core)->stall_timeout_s += !connection->stalled;
    connection->stalled = true;
    if ((connection->events & UV_WRITABLE) || !rk_protocol_wants_input(connection->protocol)) {
        connection_close(connection); /* a refusal would only queue behind what it does not read */
        return;
    }
    rankd_error error;
    rk_error_set(&error, RANKD_DEADLINE_EXCEEDED,
                 "a frame was left unfinished past the stall-timeout limit of %" PRIu64
                 " s; connect again",
                 server->fitted.limits.stall_timeout_s);
    connection->closes_slowly = true;
    rk_session_refuse(connection->protocol.session, &error);
}

/* Checks are counted instead of time, so that no client is blamed when the daemon was paused. */
static void check_stalls(uv_timer_t *timer) {
    rk_server *server = timer->loop->data;
    bool any = false;
    RK_LIST_FOR_EACH (at, &server->connections) {
        rk_connection *connection = RK_CONTAINER(at, rk_connection, link);
        rk_grpc *grpc = connection->protocol.grpc;
        if (grpc)
            rk_grpc_check_stalls(grpc, STALL_CHECKS);
        /* A slow reader may have made some room, though too little for the kernel to say so. */
        if (grpc || (connection->events & UV_WRITABLE))
            flush(connection);
        if (uv_is_closing((uv_handle_t *)&connection->poll))
            continue;
        bool awaited = awaits_client(connection);
        any |= awaited;
        connection->quiet_checks = awaited ? connection->quiet_checks + 1 : 0;
        if (connection->quiet_checks > STALL_CHECKS)
            end_stall(connection);
    }
    if (!any)
        uv_timer_stop(timer);
    uv_stop(timer->loop); /* so that the refusals go out now */
}

void rk_connection_serve(rk_server *server, int socket, rk_tls *tls, rk_listener_kind kind) {
    rk_peer peer = rk_peer_of(socket, tls, kind);
    const rk_options *options = server->options;
    if (rk_server_follows_cgroup(server))
        peer.shares_cgroup = kind == RK_LISTENER_LOCAL && rk_peer_shares_cgroup(socket);
    rk_connection *connection = calloc(1, sizeof *connection);
    rk_session *session = connection ? rk_session_create(server->core, connection, &peer) : NULL;
    bool is_grpc = kind == RK_LISTENER_GRPC, is_local = kind == RK_LISTENER_LOCAL;
    rk_protocol protocol = {session,
                            session && is_grpc ? rk_grpc_create(&server->grpc, session) : NULL};
    if (!session || (is_grpc && !protocol.grpc) ||
        uv_poll_init(&server->loop, &connection->poll, socket)) {
        rk_protocol_close(protocol);
        free(connection);
        rk_tls_destroy(tls);
        close(socket);
        return;
    }
    rankd_error error;
    if (is_local && rk_session_wants_input(session) &&
        rk_access_check_user(options, socket, &error))
        rk_session_refuse(session, &error);
    connection->poll.data = connection;
    connection->protocol = protocol;
    connection->tls = tls;
    connection->socket = socket;
    connection->closes_slowly = !is_local || !rk_session_wants_input(session);
    rk_list_append(&server->connections, &connection->link);
    flush(connection); /* a refused one ends here, so it does not count against the next */
}
