/* A request's life: sending it, and waiting for it from any number of threads or an event loop. */
#include "client/lib/exchange.h"

#include "client/lib/handle.h"
#include "client/lib/os.h"
#include "client/lib/transport.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ipc/standing.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

/* A local daemon counts as stopped after a second of silence. */
enum { PROBE_ROUND_MS = 100, LOCAL_SILENCE_MS = 1000 };

/* A wait that a signal should end follows the leader for this long, which most replies beat. */
enum { FOLLOW_US = 20000 };

static bool has_finished(const rankd_request *request) {
    return request->sent && request->answered;
}

static bool wants_to_send(const rankd_client *client) {
    return !rk_list_empty(&client->outbox) && !client->transport.send_failed;
}

/* Keeps rankd_fd() readable exactly while rankd_poll() has something to do. */
static void update_epoll(rankd_client *client) {
    uint32_t events = client->failure.status ? 0 : EPOLLIN | (wants_to_send(client) ? EPOLLOUT : 0);
    if (events != client->watched_events) {
        int change = !events                  ? EPOLL_CTL_DEL
                     : client->watched_events ? EPOLL_CTL_MOD
                                              : EPOLL_CTL_ADD;
        epoll_ctl(client->epoll, change, client->transport.socket,
                  &(struct epoll_event){.events = events});
        client->watched_events = events;
    }
    bool has_finished = !rk_list_empty(&client->finished);
    if (has_finished && !client->finished_signalled)
        eventfd_write(client->finished_event, 1);
    else if (!has_finished && client->finished_signalled)
        eventfd_read(client->finished_event, &(eventfd_t){0});
    client->finished_signalled = has_finished;
}

void rk_client_announce(rankd_client *client) {
    if (client->leader_sleeps)
        eventfd_write(client->wakeup, 1);
    pthread_cond_broadcast(&client->changed);
    if (client->epoll >= 0)
        update_epoll(client);
}

void rk_client_fail(rankd_client *client, const rankd_error *why) {
    pthread_mutex_lock(&client->lock);
    rk_transport_fail(client, why);
    rk_client_announce(client);
    pthread_mutex_unlock(&client->lock);
}

rankd_status rk_frame_check_size(const rankd_client *client, const char *what, uint64_t bytes,
                                 rankd_error *error) {
    uint64_t most = client->max_frame_bytes;
    if (bytes <= most)
        return RANKD_OK;
    return rk_fail(error, RANKD_TOO_LARGE,
                   "the %s takes %" PRIu64 " bytes, past the daemon's max-frame of %" PRIu64 "; %s",
                   what, bytes, most,
                   client->is_remote ? "over TLS, split the job or raise that limit"
                                     : "put its arrays in a region");
}

rankd_status rk_request_create(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
                               const void *message, int descriptor, rankd_request **request,
                               rankd_error *error) {
    rankd_request *made = calloc(1, sizeof *made);
    if (!made)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for a request");
    made->client = client;
    made->epoch = client->epoch;
    made->due_us = RK_FOREVER;
    rk_list_init(&made->link);
    rk_header header = {.method = (uint16_t)method, .descriptors = descriptor >= 0};
    const rk_codec *codec = rk_codec_find(method);
    if (codec)
        rk_packet_encode_with(&made->packet, header, codec->encode_request, message);
    else
        rk_packet_encode(&made->packet, header, type, message);
    made->packet.descriptor = descriptor;
    rankd_status status = rk_frame_check_size(client, "request", made->packet.body_bytes, error);
    if (status) {
        free(made);
        return status;
    }
    *request = made;
    return RANKD_OK;
}

rankd_status rk_request_send(rankd_request *request, rk_request_kind kind, rankd_error *error) {
    rankd_client *client = request->client;
    pthread_mutex_lock(&client->lock);
    rankd_status status = client->failure.status;
    bool fenced = request->fence.done || request->standing.is_on_streams;
    if (status) {
        rk_error_set(error, status, "%s", client->failure.message);
    } else if (request->epoch != client->epoch) {
        status = rk_fail(error, RANKD_UNAVAILABLE,
                         "the connection was replaced during the call; try again");
    } else {
        client->last_id = client->last_id % UINT32_MAX + 1;
        request->packet.header.id = client->last_id;
        request->kind = kind;
        if (request->chain)
            request->chain->latest_id = client->last_id;
        rk_list_append(&client->pending, &request->link);
        rk_list_append(&client->outbox, &request->packet.link);
        rk_transport_send(client);
        rk_client_announce(client);
        if (fenced)
            pthread_cond_signal(&client->fence_pending);
    }
    pthread_mutex_unlock(&client->lock);
    if (status)
        rk_request_destroy(request);
    return status;
}

/* Sleeps on the socket, without the lock, and then does what it is ready for. Returns whether a
 * signal interrupted the sleep. */
static bool lead(rankd_client *client, uint64_t timeout_ms) {
    struct pollfd watched[] = {
        {.fd = client->transport.socket,
         .events = wants_to_send(client) ? POLLIN | POLLOUT : POLLIN},
        {.fd = client->wakeup, .events = POLLIN},
    };
    client->leader_sleeps = true;
    pthread_mutex_unlock(&client->lock);
    bool interrupted =
        poll(watched, RK_COUNT(watched), timeout_ms > INT_MAX ? -1 : (int)timeout_ms) < 0 &&
        errno == EINTR;
    pthread_mutex_lock(&client->lock);
    client->leader_sleeps = false;
    if (watched[1].revents)
        eventfd_read(client->wakeup, &(eventfd_t){0});
    rk_transport_send(client);
    if (watched[0].revents & ~POLLOUT)
        rk_transport_receive(client);
    rk_client_announce(client);
    return interrupted;
}

/* Sleeps until the thread that leads has something to announce. */
static void follow(rankd_client *client, uint64_t deadline_us) {
    struct timespec deadline = {(time_t)(deadline_us / 1000000),
                                (long)(deadline_us % 1000000) * 1000};
    pthread_cond_clockwait(&client->changed, &client->lock, CLOCK_MONOTONIC, &deadline);
}

/* As follow(), but a signal cannot interrupt a condition variable, so this sleeps for a
 * millisecond. Returns whether it was interrupted. */
static bool nap(rankd_client *client) {
    pthread_mutex_unlock(&client->lock);
    bool interrupted = poll(NULL, 0, 1) < 0;
    pthread_mutex_lock(&client->lock);
    return interrupted;
}

static void poll_once(rankd_client *client, uint64_t now_us) {
    const bool yields = rk_polling_yield_is_due(&client->polling, now_us);
    pthread_mutex_unlock(&client->lock);
    if (yields)
        sched_yield(); /* the daemon may have been woken on this very CPU */
    uint64_t back_us = yields ? rk_now_us() : now_us;
    pthread_mutex_lock(&client->lock);
    if (yields)
        rk_polling_note_yield(&client->polling, now_us, back_us);
    rk_transport_receive(client);
    rk_client_announce(client);
}

/* Returns whether the request has finished. With `until_signal` it also returns after a signal. */
static bool await(rankd_request *request, uint64_t timeout_ms, bool until_signal) {
    rankd_client *client = request->client;
    uint64_t start = rk_now_us(), now = start, deadline_us = rk_add(now, rk_mul(timeout_ms, 1000));
    uint64_t naps_from_us = until_signal ? start + FOLLOW_US : RK_FOREVER;
    pthread_mutex_lock(&client->lock);
    while (!has_finished(request)) {
        bool interrupted = false;
        if (client->leader_sleeps && now >= naps_from_us)
            interrupted = nap(client);
        else if (client->leader_sleeps)
            follow(client, rk_min(deadline_us, naps_from_us));
        else if (request->sent && (int64_t)(now - start) < client->options.poll_us &&
                 rk_polling_pays(&client->polling, now))
            poll_once(client, now);
        else
            interrupted = lead(client, rk_ceil_div(deadline_us - now, 1000));
        now = rk_now_us();
        if (now >= deadline_us || (interrupted && until_signal))
            break;
    }
    bool finished = has_finished(request);
    pthread_mutex_unlock(&client->lock);
    return finished;
}

bool rk_request_await(rankd_request *request, uint64_t timeout_ms) {
    return await(request, timeout_ms, false);
}

/* Ends the connection. `how` completes "the daemon ... N ms". */
static void give_up(rankd_client *client, const char *how, uint64_t ms) {
    rankd_error why;
    rk_error_set(&why, RANKD_UNAVAILABLE, "the daemon %s %" PRIu64 " ms", how, ms);
    rk_client_fail(client, &why);
}

static void send_cancel(rankd_client *client, uint32_t id) {
    rk_exchange_notify(client, rk_pb_Method_METHOD_CANCEL, rk_pb_CancelRequest_fields,
                       &(rk_pb_CancelRequest){id});
}

/* Silence is counted in rounds and not by the clock, since this process may be the one that was
 * paused. */
void rk_probe_daemon(rankd_client *client, rk_probe *probe) {
    if (rk_now_us() < probe->next_us)
        return;
    pthread_mutex_lock(&client->lock);
    uint64_t signs_of_life = client->transport.signs_of_life;
    pthread_mutex_unlock(&client->lock);
    bool is_silent = probe->next_us && signs_of_life == probe->signs_of_life;
    *probe = (rk_probe){rk_deadline_us(PROBE_ROUND_MS), signs_of_life,
                        is_silent ? probe->silent_rounds + 1 : 0};
    uint64_t limit_ms =
        client->is_remote ? rk_max(client->options.timeout_ms, LOCAL_SILENCE_MS) : LOCAL_SILENCE_MS;
    if (probe->silent_rounds * PROBE_ROUND_MS >= limit_ms)
        give_up(client, "was given up on after a silence of", limit_ms);
    else
        send_cancel(client, 0); /* which is no request's id, so all that it does is get a reply */
}

static void wait_while_alive(rankd_request *request) {
    for (rk_probe probe = {0}; !rk_request_await(request, probe.next_us ? PROBE_ROUND_MS : 0);)
        rk_probe_daemon(request->client, &probe);
}

void rk_request_wait(rankd_request *request) {
    uint64_t timeout_ms = request->due_us == RK_FOREVER ? RK_FOREVER : rk_ms_until(request->due_us);
    if (!rk_request_await(request, request->cancelled ? PROBE_ROUND_MS : timeout_ms))
        wait_while_alive(request);
}

void rk_request_destroy(rankd_request *request) {
    rankd_client *client = request->client;
    pthread_mutex_lock(&client->lock);
    rk_list_remove(&request->link);
    if (client->epoll >= 0)
        update_epoll(client);
    pthread_mutex_unlock(&client->lock);
    if (request->standing.words && !request->sent) /* so no reply has released its streams */
        rk_standing_signal_end(request->standing.words, RANKD_UNAVAILABLE);
    rk_region_unref(request->words_region);
    free((void *)request->reply.data);
    free((void *)request->reply_room.data);
    free(request);
}

void rk_request_detach(rankd_request *request) {
    rankd_client *client = request->client;
    pthread_mutex_lock(&client->lock);
    bool is_over = has_finished(request);
    request->kind = RK_REQUEST_DETACHED;
    pthread_mutex_unlock(&client->lock);
    if (is_over)
        rk_request_destroy(request);
}

rankd_status rk_exchange_call(rankd_client *client, const rk_exchange *exchange,
                              const void *message, int descriptor, uint64_t timeout_ms,
                              void *response, rankd_error *error) {
    rankd_request *request;
    rankd_status status = rk_request_create(client, exchange->method, exchange->request_type,
                                            message, descriptor, &request, error);
    if (!status)
        status = rk_request_send(request, RK_REQUEST_BLOCKING, error);
    if (status)
        return status;
    if (timeout_ms == RK_WHILE_ALIVE) {
        if (!await(request, client->options.timeout_ms, true))
            wait_while_alive(request);
    } else if (!rk_request_await(request, timeout_ms)) {
        give_up(client, "did not answer within", timeout_ms);
    }
    status = request->error.status;
    if (status)
        rk_error_set(error, status, "%s", request->error.message);
    else
        status = rk_message_decode(request->reply, exchange->response_type, response,
                                   exchange->name, error);
    rk_request_destroy(request);
    return status;
}

void rk_exchange_notify(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
                        const void *message) {
    rankd_request *request;
    if (!rk_request_create(client, method, type, message, -1, &request, NULL))
        rk_request_send(request, RK_REQUEST_DETACHED, NULL);
}

bool rankd_finished(rankd_request *request, uint32_t timeout_ms) {
    return rk_request_await(request, timeout_ms);
}

void rankd_cancel(rankd_request *request) {
    request->cancelled = true;
    send_cancel(request->client, request->packet.header.id);
}

void rankd_discard(rankd_request *request) {
    rk_request_wait(request);
    rk_request_destroy(request);
}

void *rankd_request_context(const rankd_request *request) {
    return request->context;
}

static void open_epoll(rankd_client *client) {
    int epoll = epoll_create1(EPOLL_CLOEXEC),
        finished_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (epoll < 0 || finished_event < 0 ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, finished_event, &(struct epoll_event){.events = EPOLLIN})) {
        int cause = errno;
        close(epoll);
        close(finished_event);
        errno = cause;
        return;
    }
    client->epoll = epoll;
    client->finished_event = finished_event;
    update_epoll(client);
}

int rankd_fd(rankd_client *client) {
    pthread_mutex_lock(&client->lock);
    if (client->epoll < 0)
        open_epoll(client);
    int epoll = client->epoll;
    pthread_mutex_unlock(&client->lock);
    return epoll;
}

rankd_request *rankd_poll(rankd_client *client) {
    pthread_mutex_lock(&client->lock);
    if (rk_list_empty(&client->finished)) {
        rk_transport_send(client);
        rk_transport_receive(client);
    }
    rk_link *first = rk_list_pop(&client->finished);
    if (first)
        rk_list_append(&client->collected, first);
    rk_client_announce(client);
    pthread_mutex_unlock(&client->lock);
    return first ? RK_CONTAINER(first, rankd_request, link) : NULL;
}
