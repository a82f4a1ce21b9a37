/* The record of what ran and what failed. It outlives a test that crashes, and no failure ends a
 * test early, so that one run of the program tells as much as it can. */
#ifndef RK_CONFORMANCE_LEDGER_H
#define RK_CONFORMANCE_LEDGER_H

#include "tests/conformance/backend.h"

void ledger_open(const backend *engine);

/* Round each test. The first names the run that the test before died in, if it did; the second
 * fails the test if any of its runs failed. */
void ledger_begin_test(void);
void ledger_end_test(void);

/* Round each run. `failure` is NULL if it passed. */
void ledger_begin_run(const job *work, variant way, const char *route);
void ledger_end_run(const rk_operation *operation, const char *route, const rankd_error *failure);

/* Starts the program afresh with the route added to $RANKD_TEST_SKIP, since a fault on the GPU
 * spoils the whole process. */
void ledger_restart_without(const rk_operation *operation, const char *route);
bool ledger_skips(const rk_operation *operation, const char *route);

/* Prints each route's runs and failures, and fails the test if one never ran: of one operation,
 * or of all if `only` is NULL. */
void ledger_audit(const rk_operation *only);

#endif
