/* The record of what ran and what failed. It outlives a test that crashes, and no failure ends a
 * test early, so that one run of the program tells as much as it can. */
#ifndef RK_CONFORMANCE_LEDGER_H
#define RK_CONFORMANCE_LEDGER_H

#include "tests/conformance/backend.h"

void ledger_open(const backend *engine);

/* Call these before and after each test. The first reports the run in which the previous test
 * crashed, if it did. The second fails the test if any of its runs failed. */
void ledger_begin_test(void);
void ledger_end_test(void);

/* Asked once for each run. False if $RANKD_TEST_SHARD leaves that run to another process. */
bool ledger_is_our_turn(void);

/* Call these before and after each run. `failure` is NULL if the run passed. */
void ledger_begin_run(const job *work, variant way, const char *route);
void ledger_end_run(const rk_operation *operation, const char *route, const rankd_error *failure);

/* Starts the program afresh with the route added to $RANKD_TEST_SKIP, since a fault on the GPU
 * spoils the whole process. */
void ledger_restart_without(const rk_operation *operation, const char *route);
bool ledger_skips(const rk_operation *operation, const char *route);

/* Prints each route's runs and failures, and fails the test if a route never ran. It covers the
 * operation `only`, or all operations if that is NULL. */
void ledger_audit(const rk_operation *only);

#endif
