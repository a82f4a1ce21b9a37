/* A client's socket. It is polled and read with recvmsg() rather than as a libuv stream, which
 * would queue unasked-for descriptors without limit. */
#include "daemon/io/server.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One connection's share of a turn of the loop, in each direction. */
enum { BYTES_PER_TURN = 256 << 10, SEND_PARTS = 128, DESCRIPTORS_PER_READ = 8 };

typedef struct rk_connection {
    uv_poll_t poll;
    rk_link link;
    rk_session *session;
    int socket;
    int events; /* that it is polled for */
} rk_connection;

static void flush(rk_connection *connection);

static void on_closed(uv_handle_t *poll) {
    free(poll->data);
}

static void connection_close(rk_connection *connection) {
    rk_list_remove(&connection->link);
    rk_session_close(connection->session);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->socket);
}

void rk_connections_close_all(rk_server *server) {
    RK_LIST_FOR_EACH (at, &server->connections)
        connection_close(RK_CONTAINER(at, rk_connection, link));
}

static ssize_t receive_once(rk_connection *connection, struct iovec space) {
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
    rk_session_received(connection->session, (size_t)size, descriptors, count, uv_hrtime());
    return size;
}

/* False once the client has gone. */
static bool receive(rk_connection *connection) {
    for (size_t left = BYTES_PER_TURN; left && rk_session_wants_input(connection->session);) {
        struct iovec space = rk_session_space(connection->session);
        space.iov_len = rk_min(space.iov_len, left);
        ssize_t size = receive_once(connection, space);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        if ((size_t)size < space.iov_len)
            break;
        left -= (size_t)size;
    }
    return true;
}

static void on_event(uv_poll_t *poll, int status, int events) {
    rk_connection *connection = poll->data;
    if (status < 0 || ((events & UV_READABLE) && !receive(connection)))
        connection_close(connection);
    else if (events & UV_WRITABLE)
        flush(connection);
}

static void watch(rk_connection *connection, bool has_output) {
    int events = (rk_session_wants_input(connection->session) ? UV_READABLE : 0) |
                 (has_output ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_event);
    connection->events = events;
}

static void flush(rk_connection *connection) {
    struct iovec parts[SEND_PARTS];
    struct msghdr message = {.msg_iov = parts};
    for (size_t sent = 0;
         (message.msg_iovlen = rk_session_output(connection->session, parts, SEND_PARTS)) &&
         sent < BYTES_PER_TURN;) {
        ssize_t size = sendmsg(connection->socket, &message, MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN)
            break;
        if (size < 0) {
            connection_close(connection);
            return;
        }
        sent += (size_t)size;
        rk_session_sent(connection->session, (size_t)size, uv_hrtime());
    }
    if (rk_session_over(connection->session))
        connection_close(connection);
    else
        watch(connection, message.msg_iovlen > 0);
}

bool rk_connections_flush_changed(rk_server *server) {
    bool any = false;
    for (rk_connection *changed; (changed = rk_core_next_changed(server->core)); any = true)
        flush(changed);
    return any;
}

void rk_connection_open(rk_server *server, int socket, rk_listener_kind kind) {
    if (kind != RK_LISTENER_LOCAL) {
        close(socket);
        return;
    }
    rk_connection *connection = calloc(1, sizeof *connection);
    rk_session *session = connection ? rk_session_create(server->core, connection) : NULL;
    if (!session || uv_poll_init(&server->loop, &connection->poll, socket)) {
        if (session)
            rk_session_close(session);
        free(connection);
        close(socket);
        return;
    }
    connection->poll.data = connection;
    connection->session = session;
    connection->socket = socket;
    rk_list_append(&server->connections, &connection->link);
    watch(connection, false);
}
