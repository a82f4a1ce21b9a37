/* A large sort through the daemon, from one region to another. */
#include "tests/bench/service/service.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/bench.h"

#include <stdio.h>
#include <string.h>

enum { REPEATS = 7 };

static double timed_sort_us(const service *self, const rankd_sort_args *args,
                            rankd_report *report) {
    rankd_error error;
    double start = bench_now_us();
    bench_require(!rankd_sort(self->client, args, NULL, report, &error), "sort", &error);
    return bench_now_us() - start;
}

void bench_sort_calls(const service *self) {
    unsigned exponent = self->quick ? 20 : self->has_gpu ? 28 : 24;
    size_t count = (size_t)1 << exponent, bytes = count * sizeof(uint32_t);
    const char *data = keygen_name(KEYGEN_NORMAL);
    char shape[64];

    double start = bench_now_us();
    rankd_region *input = make_region(self, bytes), *output = make_region(self, bytes);
    double registering_us = bench_now_us() - start;
    keygen_fill(rankd_region_data(input), RANKD_U32, count, KEYGEN_NORMAL, 1);
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(count),
                            .dtype = RANKD_U32,
                            .keys = rankd_region_data(input),
                            .out_keys = rankd_region_data(output)};
    rankd_report report = {.size = sizeof report};
    rankd_error why;
    double first_us = timed_sort_us(self, &args, &report);
    bench_require(oracle_judge_sort(&args, &why), "the check of sort", &why);
    snprintf(shape, sizeof shape, "u32 2^%u, making and pinning both regions", exponent);
    bench_record("sort call", shape, data, "rankd", NULL, registering_us);
    snprintf(shape, sizeof shape, "u32 2^%u, first call", exponent);
    bench_record("sort call", shape, data, "rankd", report.route, first_us);

    uint64_t allocations = pool_allocations(self);
    double samples[REPEATS];
    for (size_t i = 0; i < REPEATS; i++)
        samples[i] = timed_sort_us(self, &args, &report);
    bench_require(pool_allocations(self) == allocations, "allocating nothing in steady state",
                  NULL);
    snprintf(shape, sizeof shape, "u32 2^%u, later calls", exponent);
    bench_record("sort call", shape, data, "rankd", report.route,
                 bench_quantile(samples, REPEATS, 0.5));
#if RK_HAVE_CUDA
    if (self->has_gpu)
        bench_record("sort call", shape, data, "floor", NULL, floor_pcie_round_trip_us(bytes));
#endif
    rankd_region_destroy(input);
    rankd_region_destroy(output);
}
