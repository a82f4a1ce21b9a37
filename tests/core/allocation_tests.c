/* Each allocation in a request's life, failed in turn. */
#include "tests/core/rig.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/faults.h"

#include <stdlib.h>

enum { COUNT = 1 << 20 };
static uint32_t keys[COUNT], sorted[COUNT];

/* check allocates in every assertion, so the countdown covers the core and the engine alone. */
static bool sort_with_fault(int allocation, wire frame, reply *got) {
    faults_arm(allocation);
    size_t fed = feed(session, frame.data, frame.size, -1);
    rk_core_advance(rig.core, rig.now_ns);
    if (rig.job_count)
        run_job();
    bool failed = faults_disarm();
    *got = take_reply(session);
    feed(session, frame.data + fed, frame.size - fed, -1);
    return failed;
}

START_TEST(a_failed_allocation_is_an_error_and_a_retry_works) {
    keygen_fill(keys, RANKD_U32, COUNT, KEYGEN_NORMAL, test_seed());
    rk_pb_SortRequest message = {.has_shape = true,
                                 .shape.length = COUNT,
                                 .dtype = rk_pb_Dtype_DTYPE_U32,
                                 .has_keys = true,
                                 .keys.data = {keys, sizeof keys},
                                 .has_out_keys = true};
    wire frame = frame_of(1, rk_pb_Method_METHOD_SORT, rk_pb_SortRequest_fields, &message);
    reply got;
    int allocation = 0;
    for (; sort_with_fault(allocation, frame, &got); allocation++)
        ck_assert(got.header.id == 1 && got.header.status == RANKD_OUT_OF_MEMORY &&
                  got.error.retryable);
    free(frame.data);
    ck_assert_int_eq(allocation, 4); /* the request, its frame, its results and the scratch */

    rk_pb_SortResponse response = {0};
    ck_assert(!rk_message_decode(got.body, rk_pb_SortResponse_fields, &response, "", NULL));
    ck_assert_uint_eq(response.keys.size, sizeof sorted);
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(COUNT),
                            .dtype = RANKD_U32,
                            .keys = keys,
                            .out_keys = memcpy(sorted, response.keys.data, sizeof sorted)};
    rankd_error why;
    ck_assert_msg(oracle_judge_sort(&args, &why), "%s", why.message);
}
END_TEST

void add_allocation_tests(Suite *suite) {
    TCase *tests = test_case(suite, "allocation");
    tcase_add_checked_fixture(tests, rig_set_up, rig_stop);
    tcase_add_test(tests, a_failed_allocation_is_an_error_and_a_retry_works);
}
