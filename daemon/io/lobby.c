/* A place for sockets that have no session. All stay equally long, so one timer serves them. */
#include "daemon/io/lobby.h"

#include <stdlib.h>
#include <unistd.h>

void rk_lobby_init(rk_lobby *lobby, uv_loop_t *loop) {
    rk_list_init(&lobby->guests);
    uv_timer_init(loop, &lobby->timer);
    lobby->timer.data = lobby;
}

static void on_closed(uv_handle_t *poll) {
    free(poll->data);
}

void rk_guest_leave(rk_guest *guest) {
    rk_list_remove(&guest->link);
    if (!--guest->lobby->count)
        uv_timer_stop(&guest->lobby->timer);
    uv_close((uv_handle_t *)&guest->poll, on_closed);
}

void rk_guest_close(rk_guest *guest) {
    rk_guest_leave(guest);
    rk_tls_destroy(guest->tls);
    close(guest->socket);
}

static rk_guest *oldest(const rk_lobby *lobby) {
    return RK_CONTAINER(lobby->guests.next, rk_guest, link);
}

static void close_oldest(rk_lobby *lobby, uint64_t *counter) {
    rk_guest_close(oldest(lobby));
    if (counter)
        ++*counter;
}

void rk_lobby_close_all(rk_lobby *lobby) {
    while (lobby->count)
        close_oldest(lobby, NULL);
}

static void close_overdue(uv_timer_t *timer) {
    rk_lobby *lobby = timer->data;
    uint64_t now_ms = uv_now(timer->loop);
    while (lobby->count && oldest(lobby)->deadline_ms <= now_ms)
        close_oldest(lobby, lobby->timed_out);
    if (lobby->count)
        uv_timer_start(timer, close_overdue, oldest(lobby)->deadline_ms - now_ms, 0);
    uv_stop(timer->loop); /* draining may have waited for just this */
}

void rk_lobby_enter(rk_lobby *lobby, int socket, rk_tls *tls, int purpose, uv_poll_cb on_event) {
    uv_loop_t *loop = lobby->timer.loop;
    rk_guest *guest = calloc(1, sizeof *guest);
    if (!guest || uv_poll_init(loop, &guest->poll, socket)) {
        free(guest);
        rk_tls_destroy(tls);
        close(socket);
        return;
    }
    if (lobby->count == lobby->capacity)
        close_oldest(lobby, lobby->pushed_out);
    guest->poll.data = guest;
    guest->lobby = lobby;
    guest->deadline_ms = uv_now(loop) + lobby->timeout_ms;
    guest->socket = socket;
    guest->tls = tls;
    guest->purpose = purpose;
    rk_list_append(&lobby->guests, &guest->link);
    if (!lobby->count++)
        uv_timer_start(&lobby->timer, close_overdue, lobby->timeout_ms, 0);
    uv_poll_start(&guest->poll, UV_READABLE, on_event);
}
