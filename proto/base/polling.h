/* Tells a thread whether polling pays, which it does only while the thread has a core to itself.
 *
 * A thread that polls must yield, since the peer that it waits for may have been woken on the same
 * core. But if a long job shares that core, a yield hands it a time slice of several milliseconds,
 * whereas a sleeping thread gets the core back as soon as it is woken. So after a slow yield the
 * thread stops polling for a while, and for longer each time that this happens again. */
#ifndef RK_POLLING_H
#define RK_POLLING_H

#include "proto/base/size.h"

#include <stdbool.h>

/* It starts zeroed. */
typedef struct rk_polling {
    uint64_t resumes_us, pause_us;
    uint64_t yielded_us; /* when the last yield ended */
} rk_polling;

/* A slow yield takes as long as a few small calls. Even a job of under a millisecond, if it comes
 * often, would otherwise hold up more than one call in a hundred. */
enum { RK_SLOW_YIELD_US = 100 };
enum { RK_FIRST_PAUSE_US = 2000, RK_LONGEST_PAUSE_US = 1000000 };
/* A slow yield this soon after a pause shows that the core is still shared. */
enum { RK_RELAPSE_US = 20000 };
enum { RK_YIELD_EVERY_US = 3 };

static inline bool rk_polling_pays(const rk_polling *polling, uint64_t now_us) {
    return now_us >= polling->resumes_us;
}

/* A yield takes longer than a poll, and what arrives meanwhile has to wait. So a thread that has
 * only polled since its last yield goes on polling for a moment. */
static inline bool rk_polling_yield_is_due(const rk_polling *polling, uint64_t now_us) {
    return now_us >= polling->yielded_us + RK_YIELD_EVERY_US;
}

static inline void rk_polling_note_yield(rk_polling *polling, uint64_t start_us, uint64_t end_us) {
    polling->yielded_us = end_us;
    if (end_us - start_us < RK_SLOW_YIELD_US)
        return;
    bool relapsed = polling->pause_us && start_us < polling->resumes_us + RK_RELAPSE_US;
    polling->pause_us =
        relapsed ? rk_min(8 * polling->pause_us, RK_LONGEST_PAUSE_US) : RK_FIRST_PAUSE_US;
    polling->resumes_us = end_us + polling->pause_us;
}

#endif
