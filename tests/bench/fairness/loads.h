/* Valid things that one client can do, each of which could cost another its answer or its time. */
#ifndef RK_BENCH_LOADS_H
#define RK_BENCH_LOADS_H

#include "tests/bench/fairness/stage.h"

typedef struct load {
    const char *name;
    void (*act)(const stage *self);    /* for stage_spawn(). NULL for no load at all */
    void (*before)(const stage *self); /* what another client does first, or NULL */
    uint64_t victim_rows;              /* by default 1 */
    unsigned descriptors;              /* if not 0, it needs a daemon that may open only so many */
    bool victim_is_copied; /* it has a mask and wants log-probabilities, so a GPU reads it twice */
} load;

/* The last has no name. */
extern const load loads[];

/* Keeps two sorts of LARGE_SORT_KEYS u32 in flight. */
enum { LARGE_SORT_KEYS = 1 << 26 };
void load_two_sorts(const stage *self);
rankd_sort_args large_sort(rankd_client *client);

#endif
