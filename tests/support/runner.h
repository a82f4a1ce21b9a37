/* Running check suites, and what every test program may ask of its surroundings. */
#ifndef RK_TEST_RUNNER_H
#define RK_TEST_RUNNER_H

#include <check.h>
#include <stdint.h>

/* Runs the suite and returns the program's exit status. Tests that touch CUDA, which does not
 * survive fork(), pass CK_NOFORK; the others pass CK_FORK_GETENV. */
int test_run(Suite *suite, enum fork_status forking);

/* Says why the program's tests did not run, and returns the status that ctest shows as skipped. */
int test_skip(const char *reason);

/* Adds a test case to the suite, with a timeout that only a hang reaches. */
TCase *test_case(Suite *suite, const char *name);

/* $RANKD_TEST_SEED, or a fixed seed. test_run() prints it. */
uint64_t test_seed(void);

#define ck_assert_contains(text, part) \
    ck_assert_msg(strstr((text), (part)), "\"%s\" lacks \"%s\"", (text), (part))

#endif
