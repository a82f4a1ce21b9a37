/* A listening unix socket. */
#include "daemon/io/server.h"

#include "daemon/log.h"
#include "proto/address.h"
#include "proto/error.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 64, PAUSE_MS = 1000 };

static void on_readable(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer) {
    rk_listener *listener = timer->data;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    rk_listener *listener = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket >= 0) {
            rk_connection_open(listener->server, socket);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED) {
            /* Out of descriptors or memory. The socket stays readable, so retrying would spin. */
            rk_log(RK_LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&listener->pause, resume, PAUSE_MS, 0);
            return;
        }
    }
}

/* Whether the path is a socket that a daemon left behind when it died. */
static bool is_stale(const struct sockaddr_un *address) {
    struct stat file;
    if (lstat(address->sun_path, &file) || !S_ISSOCK(file.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool stale =
        connect(probe, (const struct sockaddr *)address, sizeof *address) && errno == ECONNREFUSED;
    close(probe);
    return stale;
}

static int listen_at(const struct sockaddr_un *address) {
    struct sockaddr_un folder = *address;
    mkdir(dirname(folder.sun_path), 0755);
    if (is_stale(address))
        unlink(address->sun_path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (!bind(fd, (const struct sockaddr *)address, sizeof *address) && !listen(fd, SOMAXCONN))
        return fd;
    int cause = errno;
    close(fd);
    return -cause;
}

rankd_status rk_listener_open(rk_listener *listener, rk_server *server, const char *address,
                              rankd_error *error) {
    rankd_status status = rk_address_parse(address, &listener->address, error);
    if (status)
        return status;
    listener->server = server;
    listener->socket = listen_at(&listener->address);
    if (listener->socket == -EADDRINUSE)
        return rk_fail(error, RANKD_UNAVAILABLE,
                       "cannot listen on %s: another daemon is there, or the path is not a socket",
                       address);
    if (listener->socket < 0)
        return rk_fail(error, RANKD_UNAVAILABLE,
                       "cannot listen on %s: %s; choose another path with --listen unix:PATH",
                       address, strerror(-listener->socket));
    uv_poll_init(&server->loop, &listener->poll, listener->socket);
    uv_timer_init(&server->loop, &listener->pause);
    listener->poll.data = listener->pause.data = listener;
    resume(&listener->pause);
    return RANKD_OK;
}

void rk_listener_close(rk_listener *listener) {
    unlink(listener->address.sun_path);
    uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
    close(listener->socket);
}
