/* The daemon's logic: bytes in, jobs out; finished jobs in, bytes out.
 *
 * The core has no socket, thread or clock. It runs on one thread, is told the time, and asks its
 * host for everything that could block. It never calls back into itself through the host. */
#ifndef RK_CORE_H
#define RK_CORE_H

#include "daemon/core/limits.h"
#include "daemon/job.h"

#include <rankd.pb.h>
#include <stdio.h>
#include <sys/uio.h>

#define RK_NEVER UINT64_MAX

typedef struct rk_core rk_core;
typedef struct rk_session rk_session; /* one connection */

/* A region, as the host sees it. */
typedef struct rk_mapping {
    rk_pb_RegionKind kind;
    int descriptor;
    rk_cu_ipc_handle ipc_handle;
    unsigned engine; /* for GPU memory or a resident buffer: of its device */
    bool on_host;
    uint64_t identity; /* for a memfd: equal for two mappings of the same memory, and never 0 */
    uint64_t size_bytes;
    char *address;
    bool pinned; /* before mapping: whether to try */
    rankd_error error;
    void *task; /* the host's own, so that unmapping needs no memory */
} rk_mapping;

static inline bool rk_mapping_is_resident(const rk_mapping *mapping) {
    return mapping->kind == rk_pb_RegionKind_REGION_KIND_RESIDENT;
}

typedef struct rk_host {
    void *context;
    /* Answered by rk_core_job_done(). */
    void (*start_job)(void *context, unsigned engine, rk_job *job);
    /* Sets a memfd's size and identity, or else the error. */
    void (*measure)(void *context, rk_mapping *mapping);
    /* Sets the address, and the size of a client's GPU memory, or the error. It allocates and
     * zeroes a resident buffer. Answered by rk_core_mapped(). */
    void (*map)(void *context, rk_mapping *mapping);
    /* Answered by rk_core_unmapped(). */
    void (*unmap)(void *context, rk_mapping *mapping);
    /* close() and free(), for a client's descriptor and a large block, which can both be slow. */
    void (*discard_descriptor)(void *context, int descriptor);
    void (*discard_block)(void *context, void *block);
    /* Fills in an engine's memory figures. */
    void (*describe)(void *context, unsigned engine, rk_pb_Device *device);
    /* Bits that no client can foresee. */
    uint64_t (*draw_entropy)(void *context);
    size_t task_bytes;
} rk_host;

typedef struct rk_core_config {
    rk_limits limits;
    rk_host host;
    rk_engine_profile engines[RK_MAX_ENGINES];
    unsigned engine_count;
    const char *no_gpu_reason; /* or NULL */
    uint64_t fence_poll_ns;    /* how long a waiting fence is polled without a pause */
    uint64_t hang_timeout_ns, started_ns;
} rk_core_config;

/* NULL without memory. Destroy it once it is idle. */
rk_core *rk_core_create(const rk_core_config *config);
void rk_core_destroy(rk_core *core);

/* Looks at fences, starts the jobs that there are slots for, and fails those whose deadline has
 * passed. Call it after every batch of events, and at the time that it returns. That may be
 * RK_NEVER, or `now_ns` if the caller should poll. */
uint64_t rk_core_advance(rk_core *core, uint64_t now_ns);

void rk_core_job_done(rk_core *core, rk_job *job, uint64_t now_ns);
void rk_core_mapped(rk_core *core, rk_mapping *mapping);
void rk_core_unmapped(rk_core *core, rk_mapping *mapping);

/* The owner of a session that has something new to send or is over, or NULL. Each is named once. */
void *rk_core_next_changed(rk_core *core);

/* Has that name a session's owner, which has something of its own to send. */
void rk_session_wake(rk_session *session);

/* From now on, refuses new work and ends each session once it is answered. */
void rk_core_drain(rk_core *core);

/* Whether nothing is left: no session, no job and no mapping. */
bool rk_core_idle(const rk_core *core);

/* Whether any engine has a job, and whether one has had it for far too long; if so, which. */
bool rk_core_has_jobs(const rk_core *core);
bool rk_core_is_stuck(const rk_core *core, uint64_t now_ns, unsigned *engine);

/* Drains, and answers every request with `fault`: at once, or when its engine gives it back. */
void rk_core_fail(rk_core *core, const rankd_error *fault);
/* Then, gives up on the jobs that never came back: signals their fences, and refuses every session.
 * The jobs still hold their memory, so the core can no longer be destroyed. */
void rk_core_abandon(rk_core *core);

/* In Prometheus's text format. */
void rk_core_write_metrics(const rk_core *core, uint64_t now_ns, FILE *out);

/* How often each limit has been met. The host counts those that it enforces itself. */
rk_limits *rk_core_refusals(rk_core *core);

/* NULL without memory. Past the max-connections limit, the session is refused already. */
rk_session *rk_session_create(rk_core *core, void *owner);

/* For a client that may be on another machine, and so can have no regions. */
void rk_session_set_remote(rk_session *session);

/* Takes no more input, and tells the client why. Requests that were accepted are still answered.
 * Call it at most once, and only while the session wants input. */
void rk_session_refuse(rk_session *session, const rankd_error *error);

/* Whether the next move is the client's: it has begun a frame, or has replies to read. */
bool rk_session_awaits_client(const rk_session *session);

/* Ends the session for its owner, and cancels its requests. Running jobs keep their memory. */
void rk_session_close(rk_session *session);

/* False while the client leaves too many replies unread, and once the stream is lost. */
bool rk_session_wants_input(const rk_session *session);

/* While it wants input: where to receive, and then what arrived. It takes the descriptors over. */
struct iovec rk_session_space(rk_session *session);
void rk_session_received(rk_session *session, size_t size, const int *descriptors,
                         size_t descriptor_count, uint64_t now_ns);

/* Gathers what there is to send into at most `capacity` parts, and is told how much of it went. */
size_t rk_session_output(const rk_session *session, struct iovec *parts, size_t capacity);
void rk_session_sent(rk_session *session, size_t size, uint64_t now_ns);

/* Whether it has said all it ever will, so that its owner should close it. */
bool rk_session_over(const rk_session *session);

#endif
