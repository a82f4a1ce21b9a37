/* A session's budget of the loop's time in one turn.
 *
 * The core has no clock, so whatever can take long charges an estimate. Once the budget is spent,
 * the session's further requests wait for the next turn, which rk_core_advance() begins. */
#ifndef RK_BUDGET_H
#define RK_BUDGET_H

#include "daemon/core/types.h"

enum { RK_TURN_BUDGET_NS = 250000, RK_SHORT_TURN_BUDGET_NS = 15000 };

/* Roughly what the loop spends on each of these. */
enum {
    RK_REQUEST_NS = 3000, /* any request */
    RK_REPORT_NS = 30000, /* building the reply to info or stats, or reading the cgroup's */
    RK_FIELD_NS = 10,     /* each field, or in a short message each two bytes, mostly of an array */
    RK_LIST_STEP_NS = 4,  /* passing one link of a list */
    RK_ZEROED_KIB_NS = 100, /* clearing a KiB of results */
};

static inline void rk_budget_charge(rk_session *session, uint64_t ns) {
    session->spent_ns += ns;
}

static inline bool rk_budget_is_spent(rk_session *session) {
    if (session->turn != session->core->turn) {
        session->turn = session->core->turn;
        session->spent_ns = 0;
    }
    return session->spent_ns >=
           (session->core->has_short_turns ? RK_SHORT_TURN_BUDGET_NS : RK_TURN_BUDGET_NS);
}

#endif
