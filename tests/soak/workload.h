/* The soak's requests. Well-behaved clients' keys and values are strewn with a mark; those of the
 * clients that rewrite their memory never have it, so it must not appear in their outputs. */
#ifndef RK_SOAK_WORKLOAD_H
#define RK_SOAK_WORKLOAD_H

#include "tests/soak/cases.h"

enum { SMALL_CASES = 330, MEDIUM_CASES = 33, LARGE_CASES = 3 };
enum { FIRST_LARGE_CASE = SMALL_CASES + MEDIUM_CASES, CASE_COUNT = FIRST_LARGE_CASE + LARGE_CASES };

/* The most that a case's inputs and outputs take together. */
enum { SMALL_BYTES = 32 << 10, MEDIUM_BYTES = 2 << 20, LARGE_BYTES = 32 << 20 };

typedef struct workload {
    known_case marked[CASE_COUNT];
    specimen unmarked[CASE_COUNT];
} workload;

void workload_init(workload *work, rankd_client *client, uint64_t seed);
void workload_fini(workload *work);

/* Changes the bytes that could form a mark. */
void mark_remove(void *bytes, size_t size);
/* Also finds one that a kernel has recoded to sort it. */
bool mark_is_in(const void *bytes, size_t size);
/* Whether the outputs are sums, which could form a mark by chance. */
bool mark_may_be_a_sum(const specimen *request);

#endif
