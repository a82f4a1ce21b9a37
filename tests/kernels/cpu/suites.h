/* The test cases of test_cpu_kernels. */
#ifndef RK_TEST_CPU_SUITES_H
#define RK_TEST_CPU_SUITES_H

#include "tests/support/runner.h"

void add_plan_tests(Suite *suite);
void add_team_tests(Suite *suite);
void add_long_row_tests(Suite *suite);
/* The case "scribble" races on purpose, so ThreadSanitizer runs leave it out by its tag, "racy". */
void add_interference_tests(Suite *suite);

#endif
