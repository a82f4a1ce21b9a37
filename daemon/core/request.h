/* A request: its states, its memory and its answer.
 *
 * Every request is answered exactly once. From then on it belongs to its session's outbox, and it
 * may have been freed by the time that the answering function returns. */
#ifndef RK_REQUEST_H
#define RK_REQUEST_H

#include "daemon/core/blocks.h"
#include "daemon/core/chains.h"
#include "daemon/core/holds.h"
#include "proto/wire/packet.h"

#include <rankd_standing.h>

typedef enum rk_request_state {
    RK_REQUEST_READING,  /* its body is arriving, or it is being examined */
    RK_REQUEST_DEFERRED, /* it has arrived, but its session has had its share of this turn */
    RK_REQUEST_MAPPING,  /* the host is mapping or unmapping its region */
    RK_REQUEST_CHAINED,  /* the step before it has yet to end */
    RK_REQUEST_FENCED,   /* its ready word has yet to rise */
    RK_REQUEST_STANDING, /* it is between two steps, and its words are polled */
    RK_REQUEST_ASLEEP,   /* the same, but its client must wake it */
    RK_REQUEST_WAKING,   /* it has woken another, and waits for that one's step to end */
    RK_REQUEST_QUEUED,   /* it waits for a slot of its engine */
    RK_REQUEST_RUNNING,  /* its engine has it, and will give it back */
    RK_REQUEST_ANSWERED, /* its reply is in the outbox */
    RK_REQUEST_STATE_COUNT
} rk_request_state;

enum { RK_FENCE_WORDS = 3 };

/* What a standing request keeps from step to step. */
typedef struct rk_standing {
    rankd_standing *words; /* NULL in any other request */
    rk_block pattern;      /* its job, as it was admitted */
    rankd_engine engine;   /* that the client asked for */
    uint64_t step_timeout_ns, sleeps_at_ns;
    rk_link waker; /* a list of at most one request */
} rk_standing;

struct rk_request {
    rk_session *session;
    rk_link link;           /* in its session, until it is answered */
    rk_request_state state; /* changed only by rk_request_enter() */
    bool counted;           /* against max-total-requests */
    rk_header header;
    const struct rk_method *method; /* NULL if it is unknown */
    const char *method_name;        /* a static string, for the metrics */
    rk_block body;                  /* while it arrives, this may be smaller than the header says */
    uint64_t announced_bytes;       /* its part of the core's */
    rk_block results; /* inline outputs and copies of control arrays, or an encoded reply */
    int descriptor;   /* that came with it, or -1 */
    void *caller;     /* if it came as a call */
    bool abandoned;   /* by that caller, so its reply is dropped */

    /* For an operation: */
    const rk_mapping *gpu_memory; /* a region that ties it to one GPU, or NULL */
    bool may_change_engine;       /* its client left the choice to the daemon */
    rankd_fence fence;            /* zeroed if it has none */
    rk_standing standing;
    rk_chain *chain;                       /* or NULL */
    rk_request *earlier_step, *later_step; /* its neighbours there, while they have not ended */
    rankd_status chain_failure;            /* of an earlier step */
    rk_link flow_link; /* in a flow, in one of the core's lists, or in a list of wakers */
    rk_link deadline_link;
    uint64_t received_ns, queued_ns, started_ns, deadline_ns;
    unsigned overdue_checks; /* in a row that have found its job without progress */
    bool expired, hung;      /* why it was cancelled, if not by its client */
    size_t region_count;
    rk_job job;

    /* These are large and mostly unused, so a new request does not clear them. */
    rk_region *regions[RK_MAX_ARRAYS + RK_FENCE_WORDS]; /* that it holds */
    rk_packet reply;
};

/* Returns NULL if there is no memory. */
rk_request *rk_request_open(rk_session *session, const rk_header *header);
/* For a request whose reply has left the outbox, or whose body never arrived. */
void rk_request_close(rk_request *request);

/* Changes the state, and asserts that the change is a legal one. */
void rk_request_enter(rk_request *request, rk_request_state state);

static inline rk_bytes rk_request_body(const rk_request *request) {
    return (rk_bytes){request->body.data, request->body.bytes};
}

static inline bool rk_is_inline_output(const rk_job *job, size_t index) {
    return job->operation->arrays[index].role == RK_OUTPUT && job->places[index] == RK_PLACE_INLINE;
}

/* Gives the body its first room, if all that the header announces would fit the limits now. */
rankd_status rk_request_allocate_body(rk_request *request, rankd_error *error);
/* Makes room for at least the first `bytes` of the body, or for all of it if it is shorter. */
rankd_status rk_request_grow_body(rk_request *request, uint64_t bytes, rankd_error *error);

/* Allocates `results`, zeroed so that bytes which a kernel leaves unwritten reveal nothing. */
rankd_status rk_request_allocate_results(rk_request *request, uint64_t bytes, rankd_error *error);

/* As rk_region_hold(). The request keeps the reference until it is answered. */
rankd_status rk_request_hold(rk_request *request, const char *name, rk_region_part part,
                             const rk_mapping **mapping, rankd_error *error);

/* Has the next turn answer a standing request's waker, if it has one. */
void rk_request_release_waker(rk_request *request);

/* The ways to answer. */
void rk_request_refuse(rk_request *request, const rankd_error *error);
void rk_request_answer(rk_request *request, const pb_msgdesc_t *type, const void *message);
void rk_request_answer_empty(rk_request *request);
/* For a message that may not fit in a packet. If this fails, the request is still unanswered. */
rankd_status rk_request_answer_large(rk_request *request, const pb_msgdesc_t *type,
                                     const void *message, rankd_error *error);
/* With the report and the inline outputs of its job, which has succeeded. */
void rk_request_answer_job(rk_request *request, uint64_t now_ns);

#endif
