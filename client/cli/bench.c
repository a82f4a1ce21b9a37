/* rankctl bench: how fast a running daemon answers, with every answer checked. */
#include "client/cli/clock.h"
#include "client/cli/command.h"
#include "client/cli/display.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    VOCABULARY = 128256, /* the size of Llama 3's */
    K = 50,
    ROW_RUNS = 1000,
    POSITIONS = 16,
    SORT_RUNS = 3,
    DEFAULT_SORT_KEYS = 1 << 24,
};

typedef struct row_arrays {
    float logits[VOCABULARY];
    int64_t indices[K];
} row_arrays;

static int compare_times(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* A hash that maps different inputs to different outputs. */
static uint64_t scramble(uint64_t x) {
    for (int round = 0; round < 3; round++) {
        x = (x + 1) * 0x9e3779b97f4a7c15;
        x ^= x >> 32;
    }
    return x;
}

static rankd_status wrong_answer(const rankd_options *request, const char *operation,
                                 rankd_error *error) {
    return rk_fail(error, RANKD_INTERNAL, "the %s engine gave a wrong answer to %s",
                   options_engine_name(request->engine), operation);
}

static void print_latency(double times_us[ROW_RUNS], const char *route) {
    qsort(times_us, ROW_RUNS, sizeof *times_us, compare_times);
    printf("median %.1f us, 99th percentile %.1f us (route %s)\n", times_us[ROW_RUNS / 2],
           times_us[ROW_RUNS * 99 / 100], display_text(route).text);
}

static void expect_topk(const float *logits, int64_t best[K]) {
    for (int64_t token = 0; token < VOCABULARY; token++) {
        int64_t place = token < K ? token : K;
        for (; place > 0 && logits[token] > logits[best[place - 1]]; place--)
            if (place < K)
                best[place] = best[place - 1];
        if (place < K)
            best[place] = token;
    }
}

static rankd_status time_topk(rankd_client *client, const rankd_options *request,
                              row_arrays *arrays, rankd_error *error) {
    for (uint64_t token = 0; token < VOCABULARY; token++)
        arrays->logits[token] = (float)(scramble(token) >> 40) * 0x1p-20f - 8;
    int64_t expected[K];
    expect_topk(arrays->logits, expected);

    rankd_topk_args args = {.size = sizeof args,
                            .shape = rankd_array(VOCABULARY),
                            .dtype = RANKD_F32,
                            .k = K,
                            .keys = arrays->logits,
                            .out_indices = arrays->indices};
    rankd_report report = {.size = sizeof report};
    double times_us[ROW_RUNS];
    for (size_t run = 0; run < ROW_RUNS; run++) {
        memset(arrays->indices, 0, sizeof arrays->indices);
        double start_us = now_us();
        rankd_status status = rankd_topk(client, &args, request, &report, error);
        times_us[run] = now_us() - start_us;
        if (status)
            return status;
        if (memcmp(arrays->indices, expected, sizeof expected) != 0)
            return wrong_answer(request, "top-k", error);
    }
    printf("%-4s  top %d of %d f32: ", options_engine_name(report.engine), K, VOCABULARY);
    print_latency(times_us, report.route);
    return RANKD_OK;
}

/* Whether top-p may keep this token: the better ones add up to less than top_p, allowing for
 * rounding. */
static bool is_within_top_p(const float *logits, int64_t token, double top_p) {
    if (token < 0 || token >= VOCABULARY)
        return false;
    double better = 0, total = 0;
    for (int64_t other = 0; other < VOCABULARY; other++) {
        double weight = exp((double)logits[other]);
        better += logits[other] > logits[token] ? weight : 0;
        total += weight;
    }
    return better < (top_p + 1e-6) * total;
}

static rankd_status time_sample(rankd_client *client, const rankd_options *request,
                                row_arrays *arrays, rankd_error *error) {
    /* Zipf's law, which leaves a few hundred tokens within top_p. */
    for (uint64_t token = 0; token < VOCABULARY; token++)
        arrays->logits[token] = -1.35f * logf((float)(1 + scramble(token) % VOCABULARY));
    const float top_p = 0.9f;
    uint64_t seed = 1, position;
    rankd_sample_args args = {.size = sizeof args,
                              .shape = rankd_array(VOCABULARY),
                              .dtype = RANKD_F32,
                              .logits = arrays->logits,
                              .top_p = {&top_p, 0},
                              .seed = {&seed, 0},
                              .position = {&position, 0},
                              .out_tokens = arrays->indices};
    rankd_report report = {.size = sizeof report};
    double times_us[ROW_RUNS];
    int64_t *token = arrays->indices, drawn[POSITIONS];
    for (size_t run = 0; run < ROW_RUNS; run++) {
        position = run % POSITIONS;
        *token = -1;
        double start_us = now_us();
        rankd_status status = rankd_sample(client, &args, request, &report, error);
        times_us[run] = now_us() - start_us;
        if (status)
            return status;
        if (run < POSITIONS ? !is_within_top_p(arrays->logits, *token, top_p)
                            : *token != drawn[position])
            return wrong_answer(request, "sampling", error);
        drawn[position] = *token;
    }
    printf("%-4s  sample %d f32 at top-p %g: ", options_engine_name(report.engine), VOCABULARY,
           top_p);
    print_latency(times_us, report.route);
    return RANKD_OK;
}

/* A checksum that does not depend on the order of the keys. */
static uint64_t fingerprint(const uint32_t *keys, uint64_t count) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += scramble(keys[i]);
    return sum;
}

static bool ascends(const uint32_t *keys, uint64_t count) {
    for (uint64_t i = 1; i < count; i++)
        if (keys[i - 1] > keys[i])
            return false;
    return true;
}

static rankd_status time_sort(rankd_client *client, const rankd_options *request, uint32_t *keys,
                              uint64_t count, rankd_error *error) {
    uint32_t *sorted = keys + count;
    for (uint64_t i = 0; i < count; i++)
        keys[i] = (uint32_t)scramble(i);
    uint64_t expected = fingerprint(keys, count);

    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(count),
                            .dtype = RANKD_U32,
                            .keys = keys,
                            .out_keys = sorted};
    rankd_report report = {.size = sizeof report};
    double times_us[1 + SORT_RUNS]; /* the first call may have to pin and allocate */
    for (size_t run = 0; run < RK_COUNT(times_us); run++) {
        memset(sorted, 0, count * sizeof *sorted);
        double start_us = now_us();
        rankd_status status = rankd_sort(client, &args, request, &report, error);
        times_us[run] = now_us() - start_us;
        if (status)
            return status;
        if (!ascends(sorted, count) || fingerprint(sorted, count) != expected)
            return wrong_answer(request, "a sort", error);
    }
    qsort(times_us + 1, SORT_RUNS, sizeof *times_us, compare_times);
    double median_us = times_us[1 + SORT_RUNS / 2];
    printf("%-4s  sort %" PRIu64 " u32: median %.2f ms, %.0f million keys/s, first call %.2f ms "
           "(route %s)\n",
           options_engine_name(report.engine), count, median_us / 1e3, (double)count / median_us,
           times_us[0] / 1e3, display_text(report.route).text);
    return RANKD_OK;
}

static rankd_status time_engine(rankd_client *client, const options *opts, rankd_engine engine,
                                rankd_error *error) {
    rankd_options request = command_request_options(opts);
    request.engine = engine;
    uint64_t count = opts->keys ? opts->keys : DEFAULT_SORT_KEYS;
    workspace row, keys = {0};
    rankd_status status = workspace_init(&row, client, engine, sizeof(row_arrays), error);
    if (!status)
        status = time_topk(client, &request, row.data, error);
    if (!status)
        status = time_sample(client, &request, row.data, error);
    if (!status)
        status = workspace_init(&keys, client, engine, rk_mul(count, 2 * sizeof(uint32_t)), error);
    if (!status)
        status = time_sort(client, &request, keys.data, count, error);
    workspace_fini(&row);
    workspace_fini(&keys);
    return status;
}

static rankd_status time_every_engine(rankd_client *client, const options *opts,
                                      rankd_error *error) {
    rankd_info *info;
    rankd_status status = rankd_info_fetch(client, &info, error);
    if (status)
        return status;
    for (size_t i = 0; i < info->device_count && !status; i++) {
        rankd_engine engine = info->devices[i]->engine;
        size_t first = 0;
        while (info->devices[first]->engine != engine)
            first++;
        if (first == i)
            status = time_engine(client, opts, engine, error);
    }
    rankd_info_free(info);
    return status;
}

static rankd_status check(const options *opts, rankd_error *error) {
    if ((opts->given & OPTION(KEYS)) && !opts->keys)
        return rk_invalid(error, "--keys is 0; give 1 or more");
    return RANKD_OK;
}

static rankd_status run(const options *opts, rankd_error *error) {
    rankd_client *client;
    rankd_status status = command_connect(opts, &client, error);
    if (status)
        return status;
    status = opts->given & OPTION(ENGINE) ? time_engine(client, opts, opts->engine, error)
                                          : time_every_engine(client, opts, error);
    if (!status)
        printf("Times are whole calls %s. Every answer was checked.\n",
               command_is_remote(opts) ? "over TLS" : "on shared memory");
    rankd_close(client);
    return status;
}

const command bench_command = {
    .name = "bench",
    .synopsis = " [--engine ENGINE] [--keys N]",
    .summary = "Measures top-k, sampling and sorting on each engine, and checks the answers.",
    .accepts = OPTION(ENGINE) | OPTION(KEYS),
    .check = check,
    .run = run,
};
