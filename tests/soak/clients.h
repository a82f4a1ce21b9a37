/* What the soak's client processes do. Each exits with a message at the first thing that is wrong.
 */
#ifndef RK_SOAK_CLIENTS_H
#define RK_SOAK_CLIENTS_H

#include "tests/soak/workload.h"

#include <stdatomic.h>

/* X(name, what it counts) */
#define TALLY_TABLE(X)                                           \
    X(ANSWERED, "requests answered")                             \
    X(RIGHT, "  compared, and right")                            \
    X(CANCELLED, "  cancelled")                                  \
    X(EXPIRED, "  past their deadline")                          \
    X(REWRITTEN, "  rewritten in flight, with no foreign bytes") \
    X(SPOILT, "  rewritten in flight, and refused")              \
    X(FENCED, "with a fence")                                    \
    X(LARGE, "with a million keys")                              \
    X(UNREGISTERED, "whose region was unregistered in flight")   \
    X(NONSENSE, "connections that sent nonsense")                \
    X(STALLED, "clients stopped for a while")                    \
    X(KILLED, "clients killed and replaced")

#define X(name, text) TALLY_##name,
typedef enum tally { TALLY_TABLE(X) TALLY_COUNT } tally;
#undef X

/* In memory that all the processes share. */
typedef struct soak_state {
    const char *address;
    const workload *work;
    /* Once in about this many requests, a region comes and goes and a client is killed. */
    uint64_t churn_period;
    atomic_bool ending;
    _Atomic uint64_t tallies[TALLY_COUNT];
} soak_state;

/* Keeps several requests in flight, and checks every answer. */
void client_behave(soak_state *state, uint64_t seed);
/* Rewrites its shared memory under its requests, and sends nonsense on other connections. */
void client_misbehave(soak_state *state, uint64_t seed);

#endif
