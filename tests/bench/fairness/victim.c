/* The modest client whose times are measured. */
#include "tests/bench/fairness/victim.h"

#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"

#include <string.h>
#include <unistd.h>

enum { VOCABULARY = 128256, MOST_ROWS = 32, MOST_CALLS = 1 << 20 };

static size_t time_calls(const stage *self, const load *beside, double seconds, unsigned pause_us,
                         double *times_us) {
    static const float top_p = 0.9F;
    static const int64_t top_k = 50;
    static const uint64_t seed = 7;
    static int32_t mask[VOCABULARY / 32];
    const uint64_t rows = rk_max(beside->victim_rows, 1);
    rankd_client *client = stage_connect(self);
    rankd_region *region, *buffer;
    rankd_resident_options placing = {.size = sizeof placing, .engine = self->options.engine};
    REQUIRE(rankd_region_create(client, rows * VOCABULARY * sizeof(float), &region, &error));
    REQUIRE(rankd_resident_create(client, RK_MIB(1), &placing, &buffer, &error));
    keygen_fill(rankd_region_data(region), RANKD_F32, rows * VOCABULARY, KEYGEN_NORMAL, 1);
    int64_t tokens[MOST_ROWS] = {0}, first[MOST_ROWS];
    rankd_sample_args args = {.size = sizeof args,
                              .shape = rankd_rows(rows, VOCABULARY, 0),
                              .dtype = RANKD_F32,
                              .logits = rankd_region_data(region),
                              .top_k = {&top_k, 0},
                              .top_p = {&top_p, 0},
                              .seed = {&seed, 0},
                              .out_tokens = tokens};
    float logprobs[MOST_ROWS];
    if (beside->victim_is_copied) {
        args.mask = (rankd_mask){memset(mask, 0x77, sizeof mask), RK_COUNT(mask), 0};
        args.out_logprobs = logprobs;
    }
    size_t count = 0;
    for (double end_us = bench_now_us() + seconds * 1e6;
         count < MOST_CALLS && bench_now_us() < end_us;) {
        double start_us = bench_now_us();
        REQUIRE(rankd_sample(client, &args, &self->options, NULL, &error));
        times_us[count] = bench_now_us() - start_us;
        if (!count++)
            memcpy(first, tokens, sizeof first);
        bench_require(memcmp(first, tokens, sizeof first) == 0, "the check of the tokens", NULL);
        if (pause_us)
            usleep(pause_us);
    }
    bench_require(oracle_judge_sample(&args, &error), "the check of sampling", &error);
    rankd_close(client);
    rankd_region_destroy(buffer);
    rankd_region_destroy(region);
    return count;
}

void victim_measure(const stage *self, const load *beside, double seconds, unsigned pause_us) {
    static double times_us[MOST_CALLS];
    pid_t earlier = beside->before ? stage_spawn(self, beside->before) : 0;
    pid_t other = beside->act ? stage_spawn(self, beside->act) : 0;
    size_t count = time_calls(self, beside, seconds, pause_us, times_us);
    if (other)
        stage_dismiss(other);
    if (earlier)
        stage_dismiss(earlier);
    stage_await_rest(self);
    stage_record(self, "fairness", beside->name, "median", bench_quantile(times_us, count, 0.5));
    stage_record(self, "fairness", beside->name, "p99", bench_quantile(times_us, count, 0.99));
    stage_record(self, "fairness", beside->name, "worst", bench_quantile(times_us, count, 1));
}
