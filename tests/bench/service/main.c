/* bench_service [--logits FILE --vocabulary N] [--quick]: starts a daemon and times calls to it. */
#include "tests/bench/service/service.h"
#include "tests/support/bench.h"
#include "tests/support/daemon.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

rankd_region *make_region(const service *self, size_t size_bytes) {
    rankd_region *region;
    rankd_error error;
    bench_require(!rankd_region_create(self->client, size_bytes, &region, &error), "a region",
                  &error);
    return region;
}

static rankd_info *fetch_info(const service *self) {
    rankd_info *info;
    rankd_error error;
    bench_require(!rankd_info_fetch(self->client, &info, &error), "info", &error);
    return info;
}

uint64_t pool_allocations(const service *self) {
    rankd_info *info = fetch_info(self);
    uint64_t sum = 0;
    for (size_t i = 0; i < info->device_count; i++)
        sum += info->devices[i]->allocations;
    rankd_info_free(info);
    return sum;
}

double median_call_us(void (*call)(void *context), void *context, unsigned pause_us) {
    enum { WARM_UP = 50, MOST = 3000, PAUSED = 150 };
    static double samples[MOST];
    size_t count = pause_us ? PAUSED : MOST;
    for (size_t i = 0; i < WARM_UP; i++)
        call(context);
    for (size_t i = 0; i < count; i++) {
        if (pause_us)
            usleep(pause_us);
        double start = bench_now_us();
        call(context);
        samples[i] = bench_now_us() - start;
    }
    return bench_quantile(samples, count, 0.5);
}

static float *read_row(const char *path, uint64_t length) {
    if (!length)
        errx(2, "--logits needs --vocabulary");
    float *row = malloc(length * sizeof *row);
    FILE *file = fopen(path, "rb");
    bench_require(row && file && fread(row, sizeof *row, length, file) == length, path, NULL);
    fclose(file);
    return row;
}

int main(int argc, char **argv) {
    static const struct option flags[] = {{"logits", required_argument, NULL, 'l'},
                                          {"vocabulary", required_argument, NULL, 'v'},
                                          {"quick", no_argument, NULL, 'q'},
                                          {0}};
    service self = {.polls = true};
    const char *logits_path = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        bench_require(flag != '?', "reading the options", NULL);
        if (flag == 'l')
            logits_path = optarg;
        else if (flag == 'v')
            self.vocabulary = strtoull(optarg, NULL, 10);
        else
            self.quick = true;
    }
    float *logits = logits_path ? read_row(logits_path, self.vocabulary) : NULL;
    self.logits = logits;

    test_daemon daemon;
    rankd_error error;
    bench_require(test_daemon_start(&daemon, (const char *[]){NULL}), daemon.log, NULL);
    self.address = daemon.address;
    bench_require(!rankd_connect(self.address, NULL, &self.client, &error), "connecting", &error);
    rankd_info *info = fetch_info(&self);
    self.has_gpu = info->devices[0]->engine == RANKD_ENGINE_CUDA;
    rankd_info_free(info);

    bench_topk_calls(&self);
    bench_sample_calls(&self);
    bench_sort_calls(&self);

    rankd_close(self.client);
    rankd_connect_options sleeper = {.size = sizeof sleeper, .poll_us = -1};
    bench_require(!rankd_connect(self.address, &sleeper, &self.client, &error), "connecting",
                  &error);
    self.polls = false;
    bench_topk_calls(&self);
    rankd_close(self.client);
    free(logits);
    return test_daemon_stop(&daemon);
}
