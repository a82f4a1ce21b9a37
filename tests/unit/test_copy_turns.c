/* When a large job must take turns at the copy engines. */
#include "daemon/engine/cuda/copy_turns.h"
#include "tests/support/runner.h"

enum { FIRST = 1, SECOND, START_NS = 1000 };

START_TEST(a_client_alone_never_pauses) {
    rk_copy_turns turns = {0};
    for (uint64_t now_ns = START_NS; now_ns < START_NS + 10; now_ns++)
        ck_assert(!rk_copy_turns_note(&turns, FIRST, now_ns));
}
END_TEST

START_TEST(a_client_that_has_left_makes_nobody_pause) {
    rk_copy_turns turns = {0};
    rk_copy_turns_note(&turns, FIRST, START_NS);
    ck_assert(!rk_copy_turns_note(&turns, SECOND, START_NS + RK_COPIER_EXPECTED_NS));
}
END_TEST

START_TEST(two_clients_take_turns_until_one_is_no_longer_expected) {
    rk_copy_turns turns = {0};
    rk_copy_turns_note(&turns, FIRST, START_NS);
    const uint64_t came_ns = START_NS + 1;
    ck_assert(rk_copy_turns_note(&turns, SECOND, came_ns));
    ck_assert(rk_copy_turns_note(&turns, FIRST, came_ns + 1));
    ck_assert(rk_copy_turns_note(&turns, FIRST, came_ns + RK_COPIER_EXPECTED_NS - 1));
    ck_assert(!rk_copy_turns_note(&turns, FIRST, came_ns + RK_COPIER_EXPECTED_NS));
}
END_TEST

int main(void) {
    Suite *suite = suite_create("copy turns");
    TCase *turns = test_case(suite, "turns");
    tcase_add_test(turns, a_client_alone_never_pauses);
    tcase_add_test(turns, a_client_that_has_left_makes_nobody_pause);
    tcase_add_test(turns, two_clients_take_turns_until_one_is_no_longer_expected);
    return test_run(suite, CK_FORK_GETENV);
}
