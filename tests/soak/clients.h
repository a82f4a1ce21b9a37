/* What the soak's client processes do. Each exits with a message at the first thing that is wrong.
 */
#ifndef RK_SOAK_CLIENTS_H
#define RK_SOAK_CLIENTS_H

#include "tests/soak/hoard.h"
#include "tests/soak/recipe.h"
#include "tests/soak/workload.h"

#include <stdatomic.h>

enum { PATIENCE_MS = 120000 }; /* for any answer */

/* X(name, what it counts) */
#define TALLY_TABLE(X)                                                            \
    X(ANSWERED, "requests answered")                                              \
    X(RIGHT, "  compared, and right")                                             \
    X(CANCELLED, "  cancelled")                                                   \
    X(EXPIRED, "  past their deadline")                                           \
    X(REWRITTEN, "  rewritten in flight, with no foreign bytes")                  \
    X(SPOILT, "  rewritten in flight, and refused")                               \
    X(ABORTED, "  aborted, after a cancelled step")                               \
    X(GREEDY, "  of the greedy clients")                                          \
    X(CHAINS, "chains through a resident buffer")                                 \
    X(IN_PLACE, "sorts in place that finished")                                   \
    X(IN_PLACE_STOPPED, "sorts in place that were stopped, and left their input") \
    X(STEPS, "steps of standing requests")                                        \
    X(STEPS_REWRITTEN, "standing requests whose words and inputs were rewritten") \
    X(FENCED, "with a fence")                                                     \
    X(LARGE, "with a million keys")                                               \
    X(UNREGISTERED, "whose region was unregistered in flight")                    \
    X(NONSENSE, "connections that sent nonsense")                                 \
    X(STALLED, "clients stopped for a while")                                     \
    X(KILLED, "clients killed and replaced")

#define X(name, text) TALLY_##name,
typedef enum tally { TALLY_TABLE(X) TALLY_COUNT } tally;
#undef X

/* Each greedy client looks for the slowest requests whose arrays fit in so many bytes. */
enum { GREEDY_CLIENTS = 3 };
static inline uint64_t greedy_bytes(size_t number) {
    return (uint64_t)SMALL_BYTES << 5 * number;
}

typedef struct costliest {
    recipe genes;
    uint64_t run_ns;
    char description[96];
} costliest;

/* In memory that all the processes share. */
typedef struct soak_state {
    const char *address;
    const workload *work;
    /* Once in about this many requests, a region comes and goes and a client is killed. */
    uint64_t churn_period;
    /* After each request, a greedy client rests for this many times as long as it took. */
    unsigned greedy_rest;
    double hoard_s;    /* how long the hoarder may spend on taking regions, and on connections */
    hoard_kind spared; /* what the hoarder leaves alone this time */
    atomic_uint arrivals;
    atomic_bool ending, hoard_is_filling;
    uint64_t hoarded[HOARD_KINDS];
    costliest found[GREEDY_CLIENTS][RK_OP_COUNT];
    _Atomic uint64_t tallies[TALLY_COUNT];
} soak_state;

/* Keeps several requests in flight, and checks every answer. */
void client_behave(soak_state *state, uint64_t seed);
/* Rewrites its shared memory under its requests, and sends nonsense on other connections. */
void client_misbehave(soak_state *state, uint64_t seed);
/* Searches for the costliest valid request of each operation, by hill climbing. */
void client_be_greedy(soak_state *state, uint64_t seed, size_t number);
/* Takes all that the daemon will give of each supply, and whatever falls free, until it is killed.
 */
void client_hoard(soak_state *state);

#endif
