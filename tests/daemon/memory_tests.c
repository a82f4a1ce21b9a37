/* Regions and working memory, through the daemon. */
#include "tests/daemon/fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(only_a_sealed_writable_memfd_is_a_region) {
    rankd_region *region;
    int pipe_ends[2], memfd = memfd_create("other", MFD_ALLOW_SEALING);
    ck_assert_int_eq(pipe(pipe_ends), 0);
    ck_assert_fails(rankd_region_import(client, pipe_ends[0], &region, &error),
                    RANKD_INVALID_ARGUMENT, "not a memfd");
    ck_assert_fails(rankd_region_import(client, memfd, &region, &error), RANKD_INVALID_ARGUMENT,
                    "F_SEAL_SHRINK");
    fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK);
    ck_assert_fails(rankd_region_import(client, memfd, &region, &error), RANKD_INVALID_ARGUMENT,
                    "empty");
    ck_assert_int_eq(ftruncate(memfd, 100), 0);
    fcntl(memfd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    ck_assert_fails(rankd_region_import(client, memfd, &region, &error), RANKD_INVALID_ARGUMENT,
                    "read-only");
}
END_TEST

START_TEST(overlap_through_a_second_registration_is_refused) {
    big_sort sort = big_sort_create(client, 1000);
    rankd_region *twin;
    ck_assert_ok(rankd_region_import(client, rankd_region_fd(sort.region), &twin, &error));
    sort.args.out_keys = (char *)rankd_region_data(twin) + 4;
    ck_assert_fails(rankd_sort(client, &sort.args, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "out_keys overlaps keys");
    sort.args.out_keys = (char *)rankd_region_data(twin) + 4004;
    ck_assert_fails(rankd_sort(client, &sort.args, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "past the end of its region");
    sort.args.out_keys = (char *)rankd_region_data(twin) + 4000;
    ck_assert_ok(rankd_sort(client, &sort.args, NULL, NULL, &error));
    assert_sorted(&sort.args);
    rankd_region_destroy(twin);
    rankd_region_destroy(sort.region);
}
END_TEST

START_TEST(a_region_released_in_flight_lasts_until_its_job_is_done) {
    big_sort sort = big_sort_create(client, 1 << 22);
    size_t size = rankd_region_size(sort.region);
    uint32_t *view = mmap(NULL, size, PROT_READ, MAP_SHARED, rankd_region_fd(sort.region), 0);
    rankd_request *request;
    ck_assert_ok(rankd_sort_submit(client, &sort.args, NULL, &request, &error));
    rankd_region_destroy(sort.region);
    ck_assert_ok(rankd_wait(request, NULL, &error));
    sort.args.keys = view;
    sort.args.out_keys = view + (1 << 22);
    assert_sorted(&sort.args);
    await_mapping_count(0);
}
END_TEST

START_TEST(a_client_that_exits_in_flight_leaves_nothing_behind) {
    rankd_client *leaver = connect_client();
    big_sort sort = big_sort_create(leaver, 1 << 22);
    await_mapping_count(1);
    for (int i = 0; i < 4; i++)
        ck_assert_ok(rankd_sort_submit(leaver, &sort.args, NULL, &(rankd_request *){0}, &error));
    rankd_close(leaver);
    await_mapping_count(0);
    rankd_region_destroy(sort.region);
}
END_TEST

/* Another process looks at the end of the output as soon as it hears of the reply. */
START_TEST(the_reply_never_comes_before_the_data) {
    enum { ROUNDS = 100 };
    size_t count = _i ? 1 << 21 : 2000;
    big_sort sort = big_sort_create(client, count);
    volatile uint32_t *output = sort.args.out_keys;
    int go[2], seen[2];
    ck_assert(!pipe(go) && !pipe(seen));
    if (fork() == 0) {
        close(go[1]);
        for (char clean; read(go[0], &clean, 1) == 1;) {
            clean = (char)(output[count - 1] != 0 && output[count / 2] != 0);
            (void)!write(seen[1], &clean, 1);
        }
        _exit(0);
    }
    for (int round = 0; round < (_i ? ROUNDS / 20 : ROUNDS); round++) {
        char clean = 0;
        memset(sort.args.out_keys, 0, count * sizeof *output);
        ck_assert_ok(rankd_sort(client, &sort.args, NULL, NULL, &error));
        ck_assert(write(go[1], &clean, 1) == 1 && read(seen[0], &clean, 1) == 1 && clean);
    }
    close(go[1]);
    wait(NULL);
    rankd_region_destroy(sort.region);
}
END_TEST

static uint64_t allocations(void) {
    rankd_info *info;
    ck_assert_ok(rankd_info_fetch(client, &info, &error));
    uint64_t count = info->devices[0]->allocations;
    rankd_info_free(info);
    return count;
}

START_TEST(repeated_jobs_allocate_no_working_memory) {
    big_sort sort = big_sort_create(client, 1 << 22);
    for (int round = 0; round < 4; round++) {
        ck_assert_ok(rankd_sort(client, &sort.args, NULL, NULL, &error));
        assert_serves(client);
        ck_assert_uint_eq(allocations(), 1);
    }
    rankd_region_destroy(sort.region);
}
END_TEST

START_TEST(limits_are_named_and_what_fits_still_works) {
    start_with((const char *[]){"--memory-limit=96M", "--spill-memory=1M", "--gpu=0",
                                "--max-frame=1M", "--pinned-memory=0", NULL});
    big_sort fits = big_sort_create(client, 1 << 22), too_large = big_sort_create(client, 1 << 25);
    ck_assert_fails(rankd_sort(client, &too_large.args, NULL, NULL, &error), RANKD_TOO_LARGE,
                    strcmp(engine_name, "cuda") == 0 ? "spill-memory limit of 1048576"
                                                     : "memory-limit of 100663296");
    rankd_request *requests[4]; /* that the limit has no room for all at once */
    big_sort sorts[4];
    for (size_t i = 0; i < 4; i++)
        sorts[i] = big_sort_create(client, 1 << 22);
    for (size_t i = 0; i < 4; i++)
        ck_assert_ok(rankd_sort_submit(client, &sorts[i].args, NULL, &requests[i], &error));
    for (size_t i = 0; i < 4; i++) {
        ck_assert_ok(rankd_wait(requests[i], NULL, &error));
        rankd_region_destroy(sorts[i].region);
    }
    ck_assert_ok(rankd_sort(client, &fits.args, NULL, NULL, &error));
    assert_sorted(&fits.args);

    uint32_t *own = calloc(1 << 22, sizeof *own);
    fits.args.out_keys = own;
    ck_assert_fails(rankd_sort(client, &fits.args, NULL, NULL, &error), RANKD_TOO_LARGE,
                    "put the outputs in a region");
    fits.args.keys = own;
    ck_assert_fails(rankd_sort(client, &fits.args, NULL, NULL, &error), RANKD_TOO_LARGE,
                    "max-frame");
    free(own);
    rankd_region_destroy(fits.region);
    rankd_region_destroy(too_large.region);
    stop();
}
END_TEST

void add_memory_tests(Suite *suite) {
    TCase *tests = test_case(suite, "memory");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, only_a_sealed_writable_memfd_is_a_region);
    tcase_add_test(tests, overlap_through_a_second_registration_is_refused);
    tcase_add_test(tests, a_region_released_in_flight_lasts_until_its_job_is_done);
    tcase_add_test(tests, a_client_that_exits_in_flight_leaves_nothing_behind);
    tcase_add_loop_test(tests, the_reply_never_comes_before_the_data, 0, 2);
    tcase_add_test(tests, repeated_jobs_allocate_no_working_memory);
    tcase_add_test(test_case(suite, "limits"), limits_are_named_and_what_fits_still_works);
}
