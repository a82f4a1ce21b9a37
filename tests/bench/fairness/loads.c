/* Valid things that one client can do, each of which could cost another its answer or its time. */
#include "tests/bench/fairness/loads.h"

#include "proto/base/size.h"
#include "proto/wire/address.h"
#include "proto/wire/codec.h"
#include "proto/wire/frame.h"
#include "tests/oracle/keygen.h"
#include "tests/soak/hoard.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void large_histogram(const stage *self) {
    enum { KEYS = 40000000 };
    rankd_client *client = stage_connect(self);
    double *edges = stage_share(client, (RANKD_MAX_BINS + 1) * sizeof *edges);
    keygen_fill(edges, RANKD_F64, RANKD_MAX_BINS + 1, KEYGEN_ASCENDING, 0);
    rankd_histogram_args args = {.size = sizeof args,
                                 .shape = rankd_array(KEYS),
                                 .dtype = RANKD_F64,
                                 .bins = RANKD_MAX_BINS,
                                 .edges = edges,
                                 .keys = stage_share_random(client, KEYS * sizeof(double)),
                                 .out_counts =
                                     stage_share(client, RANKD_MAX_BINS * sizeof(int64_t))};
    for (stage_announce();;)
        REQUIRE(rankd_histogram(client, &args, &self->options, NULL, &error));
}

static rankd_search_args search_of(rankd_client *client, uint64_t needles) {
    enum { KEYS = 100000000 };
    uint32_t *keys = stage_share(client, KEYS * sizeof *keys);
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = i * (UINT32_MAX / KEYS);
    return (rankd_search_args){.size = sizeof(rankd_search_args),
                               .shape = rankd_array(KEYS),
                               .other_length = needles,
                               .dtype = RANKD_U32,
                               .index_type = RANKD_I32,
                               .keys = keys,
                               .needles = stage_share_random(client, needles * sizeof *keys),
                               .out_lower = stage_share(client, needles * sizeof(int32_t))};
}

static void quick_searches(const stage *self) {
    rankd_client *client = stage_connect(self);
    rankd_search_args args = search_of(client, 1);
    for (int i = 0; i < 50; i++)
        REQUIRE(rankd_search(client, &args, &self->options, NULL, &error));
}

static void slow_search(const stage *self) {
    rankd_client *client = stage_connect(self);
    rankd_search_args args = search_of(client, 60000000);
    for (stage_announce();;)
        REQUIRE(rankd_search(client, &args, &self->options, NULL, &error));
}

static void untouched_memory(const stage *self) {
    rankd_client *client = stage_connect(self);
    int64_t winner;
    for (stage_announce();;) {
        rankd_region *region;
        REQUIRE(rankd_region_create(client, RK_GIB(1), &region, &error));
        rankd_topk_args args = {.size = sizeof args,
                                .shape = rankd_array(RK_GIB(1) / sizeof(float)),
                                .dtype = RANKD_F32,
                                .k = 1,
                                .keys = rankd_region_data(region),
                                .out_indices = &winner};
        REQUIRE(rankd_topk(client, &args, &self->options, NULL, &error));
        rankd_region_destroy(region);
    }
}

static void long_chains(const stage *self) {
    enum { STEPS = 200, KEYS = 8192 };
    rankd_client *client = stage_connect(self);
    uint32_t *keys = stage_share_random(client, 2 * KEYS * sizeof *keys);
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(KEYS),
                            .dtype = RANKD_U32,
                            .keys = keys,
                            .out_keys = keys + KEYS};
    rankd_options options = self->options;
    REQUIRE(rankd_chain_create(client, &options.chain, &error));
    for (stage_announce();;) {
        rankd_request *steps[STEPS];
        for (size_t i = 0; i < STEPS; i++)
            REQUIRE(rankd_sort_submit(client, &args, &options, &steps[i], &error));
        for (size_t i = 0; i < STEPS; i++)
            REQUIRE(rankd_wait(steps[i], NULL, &error));
    }
}

static int open_socket(const stage *self) {
    rk_address address;
    REQUIRE(rk_address_parse(self->daemon.address, &address, &error));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    bench_require(!connect(fd, (struct sockaddr *)&address.local, sizeof address.local),
                  "connecting", NULL);
    return fd;
}

static void send_header(int fd, uint64_t body_bytes) {
    rk_header header = {RK_FRAME_MAGIC, (uint32_t)body_bytes, 1, rk_pb_Method_METHOD_SAMPLE, 0, 0};
    bench_require(send(fd, &header, sizeof header, MSG_NOSIGNAL) == sizeof header, "sending", NULL);
}

/* Each two bytes set field 3, the key type, once more. Any reply will do. */
static void tiny_fields(const stage *self) {
    static uint8_t body[RK_MIB(32)], reply[RK_KIB(4)];
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = i % 2 ? RANKD_F32 : 3 << 3;
    int fd = open_socket(self);
    for (stage_announce();;) {
        send_header(fd, sizeof body);
        bench_require(send(fd, body, sizeof body, MSG_NOSIGNAL) == sizeof body &&
                          recv(fd, reply, sizeof reply, 0) > 0,
                      "a frame of tiny fields", NULL);
    }
}

rankd_sort_args large_sort(rankd_client *client) {
    size_t bytes = LARGE_SORT_KEYS * sizeof(uint32_t);
    return (rankd_sort_args){.size = sizeof(rankd_sort_args),
                             .shape = rankd_array(LARGE_SORT_KEYS),
                             .dtype = RANKD_U32,
                             .keys = stage_share_random(client, bytes),
                             .out_keys = stage_share(client, bytes)};
}

void load_two_sorts(const stage *self) {
    rankd_client *client = stage_connect(self);
    rankd_sort_args sorts[2] = {large_sort(client)};
    sorts[1] = sorts[0];
    sorts[1].out_keys = stage_share(client, LARGE_SORT_KEYS * sizeof(uint32_t));
    rankd_request *requests[2] = {0};
    for (size_t turn = 0;; turn ^= 1) {
        if (requests[turn])
            REQUIRE(rankd_wait(requests[turn], NULL, &error));
        REQUIRE(rankd_sort_submit(client, &sorts[turn], &self->options, &requests[turn], &error));
        if (turn)
            stage_announce();
    }
}

static void many_short_rows(const stage *self) {
    enum { ROWS = 15000 };
    rankd_client *client = stage_connect(self);
    float *logits = stage_share(client, ROWS * 2 * sizeof *logits);
    keygen_fill(logits, RANKD_F32, ROWS * 2, KEYGEN_NORMAL, 1);
    rankd_sample_args args = {.size = sizeof args,
                              .shape = rankd_rows(ROWS, 2, 0),
                              .dtype = RANKD_F32,
                              .logits = logits,
                              .out_tokens = stage_share(client, ROWS * sizeof(int64_t))};
    for (stage_announce();;)
        REQUIRE(rankd_sample(client, &args, &self->options, NULL, &error));
}

static void bare_headers(const stage *self) {
    for (int i = 0; i < 32; i++)
        send_header(open_socket(self), RK_MIB(256) - sizeof(rk_header));
}

static void all_resident_memory(const stage *self) {
    hoard_begin(self->daemon.address, self->options.engine);
    hoard_take(HOARD_RESIDENT_MEMORY, 60);
}

/* Both engines draw on one supply of regions, and the CPU's are the quicker to make. */
static void all_regions(const stage *self) {
    hoard_begin(self->daemon.address, RANKD_ENGINE_CPU);
    hoard_take(HOARD_REGIONS, 60);
}

static void idle_connections(const stage *self) {
    hoard_allow_descriptors();
    for (int i = 0; i < 1100; i++)
        open_socket(self);
}

const load loads[] = {
    {.name = "Nothing"},
    {"Histograms of 40 million f64, with 2^20 given bins", .act = large_histogram},
    {"Searches for 60 million needles, after another client's 50 for one", .act = slow_search,
     .before = quick_searches},
    {"Top-k of 1 GiB that was never touched", .act = untouched_memory},
    {"Chains of 200 small sorts", .act = long_chains},
    {"Frames of 32 MiB of tiny fields", .act = tiny_fields},
    {"Two sorts of 2^26 u32 at a time", .act = load_two_sorts},
    {"Samples of 15000 x 2 logits", .act = many_short_rows},
    {"32 sockets that sent only a header", .act = bare_headers},
    {"An idle client with all the resident memory that it can get", .act = all_resident_memory},
    {"An idle client with all the regions that it can get", .act = all_regions},
    {"1100 idle connections, under ulimit -n 1024", .act = idle_connections, .descriptors = 1024},
    {"Nothing, for a masked row", .victim_is_copied = true},
    {"Two sorts of 2^26 u32 at a time, for a masked row", .act = load_two_sorts,
     .victim_is_copied = true},
    {"Nothing, for 32 rows", .victim_rows = 32},
    {"Two sorts of 2^26 u32 at a time, for 32 rows", .act = load_two_sorts, .victim_rows = 32},
    {0},
};
