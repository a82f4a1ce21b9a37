/* Closing a socket so that the last words arrive. A plain close() resets a peer that is still
 * sending, which throws away what it has not yet been sent and fails its write before it reads. */
#include "daemon/io/server.h"

enum { MOST_FAREWELLS = 1024, TIMEOUT_MS = 2000, DISCARD_BYTES = 64 << 10 };

void rk_farewells_start(rk_server *server) {
    server->farewells = (rk_lobby){.capacity = MOST_FAREWELLS, .timeout_ms = TIMEOUT_MS};
    rk_lobby_init(&server->farewells, &server->loop);
}

static void discard_input(uv_poll_t *poll, int status, int events) {
    (void)events;
    rk_guest *guest = poll->data;
    char unwanted[DISCARD_BYTES];
    ssize_t size = status < 0 ? 0 : recv(guest->socket, unwanted, sizeof unwanted, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        rk_guest_close(guest);
}

void rk_farewell_begin(rk_server *server, int socket) {
    shutdown(socket, SHUT_WR);
    rk_lobby_enter(&server->farewells, socket, NULL, 0, discard_input);
}
