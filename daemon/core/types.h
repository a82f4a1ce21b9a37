/* The data of the core and of a session, which all layers work on. It declares no function. */
#ifndef RK_CORE_TYPES_H
#define RK_CORE_TYPES_H

#include "daemon/core/chains.h"
#include "daemon/core/metrics.h"
#include "daemon/core/queue.h"
#include "daemon/core/session.h"
#include "proto/wire/packet.h"

struct rk_core {
    rk_core_config config;
    rk_link users;      /* accounts */
    rk_link sessions;   /* closed ones too, while they have requests or regions */
    rk_link changed;    /* sessions whose owners have yet to hear that they have output */
    rk_link deadlines;  /* requests, the soonest first */
    rk_link fenced;     /* flows of requests that wait for their fences */
    rk_link standing;   /* flows of standing requests that are polled for their next step */
    rk_link due_wakers; /* wake requests whose step has just ended */
    rk_link deferred;   /* flows of requests that wait for the next turn */
    rk_link due_steps;  /* requests whose earlier step has just ended */
    uint64_t turn;      /* the number of calls to rk_core_advance() */
    bool has_short_turns;
    uint64_t fence_poll_until_ns;
    rk_queue queues[RK_MAX_ENGINES][RK_CLASS_COUNT];
    uint64_t jobs_done[RK_MAX_ENGINES];
    rk_link running; /* requests that an engine has */
    rk_supply supplies[RK_RESOURCE_COUNT];
    uint64_t announced_bytes; /* of bodies that were allocated in full before they arrived */
    uint64_t requests;        /* not yet answered */
    uint64_t last_client, last_series;
    rk_limits refusals;
    rk_metrics metrics;
    bool draining;
    rankd_error fault; /* RANKD_OK until a device has failed */
};

enum { RK_MAX_WAITING_DESCRIPTORS = 4 };

struct rk_session {
    rk_core *core;
    void *owner;         /* NULL once it is closed */
    unsigned references; /* the owner's, and one for each request and region */
    rk_account *client;
    rk_link link, changed_link;
    rk_capabilities can;
    bool shares_cgroup;
    bool refused; /* so it takes no more input */

    rk_request *reading; /* NULL between frames, and while a refused one is skipped */
    int descriptors[RK_MAX_WAITING_DESCRIPTORS]; /* that wait for their frames; -1 if dropped */
    size_t descriptor_count;

    rk_link requests; /* not yet answered */
    uint64_t request_count;
    rk_link outbox;
    size_t outbox_count;
    /* Room for a refusal when there is no memory. Input pauses while it is in the outbox. */
    rk_packet spare_reply;

    rk_link regions;
    uint64_t registered_regions, last_region_id;
    uint64_t host_bytes, resident_bytes[RK_MAX_ENGINES];
    rk_flow flows[RK_MAX_ENGINES][RK_CLASS_COUNT];
    rk_flow fenced, standing, deferred;
    uint64_t turn, spent_ns; /* the latest turn in which it had requests, and what they cost */
    rk_chain *chains;        /* RK_MAX_CHAINS of them, once one is used */
    uint64_t entropy;        /* for its next row without a seed */
    rk_reader reader;
};

/* Counts a refusal by the limit `field`, and fails as rk_fail() does. */
#define rk_fail_limit(core, field, error, status, ...) \
    ((core)->refusals.field++, rk_fail((error), (status), __VA_ARGS__))

#endif
