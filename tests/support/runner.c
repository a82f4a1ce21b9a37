/* Running check suites, and what every test program may ask of its surroundings. */
#include "tests/support/runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77, TIMEOUT_S = 300 };

int test_run(Suite *suite, enum fork_status forking) {
    printf("RANKD_TEST_SEED=%" PRIu64 "\n", test_seed());
    fflush(stdout);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, forking);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int test_skip(const char *reason) {
    printf("skipped: %s\n", reason);
    return EXIT_SKIPPED;
}

TCase *test_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIMEOUT_S);
    suite_add_tcase(suite, tests);
    return tests;
}

uint64_t test_seed(void) {
    const char *text = getenv("RANKD_TEST_SEED");
    return text ? strtoull(text, NULL, 0) : 1;
}
