/* bench_cuda_kernels: which shapes and data the GPU kernels are timed on. */
#include "proto/size.h"
#include "tests/bench/cuda/measure.h"
#include "tests/bench/cuda/timing.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char usage[] =
    "usage: bench_cuda_kernels [--logits FILE --vocabulary N] [--quick] [--sampling]\n"
    "  --logits FILE  raw f32 rows of N logits, timed beside normal data of that shape\n"
    "  --quick        only LLM batches, and no hard distributions\n"
    "  --sampling     only sampling\n";

enum { LLM_VOCABULARY = 128256, LLM_K = 50, EXIT_USAGE = 2 };

/* peers.py lists the same top-k shapes. */
static const uint32_t llm_batches[] = {1, 8, 64, 256, 1024};

/* And the same batches and filters for sampling. Hard distributions get the first two filters. */
static const uint32_t sample_batches[] = {1, 8, 64, 256};
static const bench_shape filters[] = {
    {.temperature = 0.8F, .k = LLM_K, .top_p = 0.9F},
    {.temperature = 0.8F, .top_p = 0.9F},
    {.temperature = 0.8F},
    {.temperature = 0},
};

static const bench_shape other_samples[] = {
    {RANKD_BF16, 1, 128256, .temperature = 0.8F, .k = 50, .top_p = 0.9F},
    {RANKD_BF16, 256, 128256, .temperature = 0.8F, .k = 50, .top_p = 0.9F},
    {RANKD_F32, 1, 262144, .temperature = 0.8F, .top_p = 0.9F},
    {RANKD_F32, 64, 151936, .temperature = 0.8F, .top_p = 0.9F},
    {RANKD_F32, 64, 262144, .temperature = 0.8F, .top_p = 0.9F},
    {RANKD_F32, 64, 128256, .temperature = 0.8F, .min_p = 0.05F},
    {RANKD_F32, 64, 128256, .temperature = 0.8F, .k = 1024},
    {RANKD_F32, 64, 128256, .temperature = 0.8F, .k = 50, .top_n = 20},
    {RANKD_F32, 1, 128256, .temperature = 0.8F, .top_n = 1024},
    {RANKD_F32, 1, 128256, .temperature = 0.8F, .top_n = 128256},
};

static const bench_shape other_topks[] = {
    {RANKD_BF16, 1, 128256, .k = 50},    {RANKD_BF16, 64, 128256, .k = 50},
    {RANKD_BF16, 1024, 128256, .k = 50}, {RANKD_F32, 1, 262144, .k = 50},
    {RANKD_F32, 64, 262144, .k = 50},    {RANKD_F32, 4096, 4096, .k = 32},
    {RANKD_F32, 16384, 256, .k = 8},     {RANKD_F32, 1, 1 << 20, .k = 100},
    {RANKD_F32, 1, 1 << 24, .k = 100},   {RANKD_F32, 1, 128256, .k = 1024},
    {RANKD_F32, 64, 128256, .k = 1024},  {RANKD_F32, 64, 131072, .k = 2048},
    {RANKD_F32, 4096, 8192, .k = 2048},
};

static const bench_shape sorts[] = {
    {RANKD_U32, 1, 1 << 12, .indices = false}, {RANKD_U32, 1, 1 << 16, .indices = false},
    {RANKD_U32, 1, 1 << 20, .indices = false}, {RANKD_U32, 1, 1 << 24, .indices = false},
    {RANKD_I32, 1, 1 << 24, .indices = false}, {RANKD_F32, 1, 1 << 24, .indices = false},
    {RANKD_U64, 1, 1 << 24, .indices = false}, {RANKD_F32, 1, 1 << 24, .indices = true},
    {RANKD_F32, 64, 128256, .indices = true},  {RANKD_F32, 4096, 4096, .indices = true},
    {RANKD_F32, 65536, 256, .indices = true},
};

static const bench_shape hard_sort = {RANKD_F32, 1, 1 << 20, .indices = false};

typedef void measurement(const rankd_gpu *gpu, const bench_shape *shape, const row_pool *pool);

static void on_generated(measurement *measure, const rankd_gpu *gpu, const bench_shape *shape,
                         keygen_kind kind) {
    row_pool pool = generate_rows(shape, kind);
    measure(gpu, shape, &pool);
    free(pool.keys);
}

/* Measures each batch size on the pool, and frees it. */
static void on_llm_batches(const rankd_gpu *gpu, bench_shape shape, row_pool pool) {
    for (size_t i = 0; i < RK_COUNT(llm_batches); i++) {
        shape.rows = llm_batches[i];
        measure_topk(gpu, &shape, &pool);
    }
    free(pool.keys);
}

static row_pool read_logits(const char *path, uint64_t vocabulary) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status)) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    size_t bytes = (size_t)status.st_size, row_bytes = rk_mul(vocabulary, sizeof(float));
    if (!bytes || bytes % row_bytes) {
        (void)fprintf(stderr, "%s: %zu bytes are not rows of %zu\n", path, bytes, row_bytes);
        exit(EXIT_FAILURE);
    }
    row_pool pool = {"real logits", host_alloc(bytes), bytes / row_bytes};
    require(fread(pool.keys, 1, bytes, file) == bytes, path, NULL);
    (void)fclose(file);
    return pool;
}

static void run_topk_and_sort(const rankd_gpu *gpu, const bench_shape *llm, const char *logits,
                              uint64_t vocabulary, bool quick) {
    on_llm_batches(gpu, *llm, generate_rows(llm, KEYGEN_NORMAL));
    if (logits) {
        bench_shape model = {RANKD_F32, 1, vocabulary, .k = LLM_K};
        on_llm_batches(gpu, model, read_logits(logits, vocabulary));
        on_llm_batches(gpu, model, generate_rows(&model, KEYGEN_NORMAL));
    }
    if (quick)
        return;
    for (keygen_kind kind = KEYGEN_NORMAL + 1; kind < KEYGEN_KIND_COUNT; kind++)
        on_llm_batches(gpu, *llm, generate_rows(llm, kind));
    for (size_t i = 0; i < RK_COUNT(other_topks); i++)
        on_generated(measure_topk, gpu, &other_topks[i], KEYGEN_NORMAL);
    for (size_t i = 0; i < RK_COUNT(sorts); i++)
        on_generated(measure_sort, gpu, &sorts[i], KEYGEN_NORMAL);
    for (keygen_kind kind = KEYGEN_NORMAL; kind < KEYGEN_KIND_COUNT; kind++)
        on_generated(measure_sort, gpu, &hard_sort, kind);
}

/* Measures each batch size with the first so many filters, and frees the pool. */
static void on_sample_batches(const rankd_gpu *gpu, uint64_t vocabulary, size_t filter_count,
                              row_pool pool) {
    for (size_t filter = 0; filter < filter_count; filter++) {
        for (size_t i = 0; i < RK_COUNT(sample_batches); i++) {
            bench_shape shape = filters[filter];
            shape.dtype = RANKD_F32;
            shape.rows = sample_batches[i];
            shape.length = vocabulary;
            measure_sample(gpu, &shape, &pool);
        }
    }
    free(pool.keys);
}

static void run_sampling(const rankd_gpu *gpu, const bench_shape *llm, const char *logits,
                         uint64_t vocabulary, bool quick) {
    on_sample_batches(gpu, llm->length, RK_COUNT(filters), generate_rows(llm, KEYGEN_NORMAL));
    if (logits)
        on_sample_batches(gpu, vocabulary, RK_COUNT(filters), read_logits(logits, vocabulary));
    if (quick)
        return;
    for (size_t i = 0; i < RK_COUNT(other_samples); i++)
        on_generated(measure_sample, gpu, &other_samples[i], KEYGEN_NORMAL);
    /* The kinds before this one have NaNs, which fail a row at once. */
    for (keygen_kind kind = KEYGEN_ALL_EQUAL; kind < KEYGEN_KIND_COUNT; kind++)
        on_sample_batches(gpu, llm->length, 2, generate_rows(llm, kind));
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"logits", required_argument, NULL, 'l'},
                                            {"vocabulary", required_argument, NULL, 'v'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"sampling", no_argument, NULL, 's'},
                                            {0}};
    const char *logits = NULL;
    uint64_t vocabulary = 0;
    bool quick = false, sampling_only = false, understood = true;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'l')
            logits = optarg;
        else if (option == 'v')
            vocabulary = strtoull(optarg, NULL, 10);
        else if (option == 'q')
            quick = true;
        else if (option == 's')
            sampling_only = true;
        else
            understood = false;
    }
    if (!understood || optind < argc || (logits ? vocabulary < LLM_K : vocabulary > 0)) {
        (void)fputs(usage, stderr);
        return EXIT_USAGE;
    }

    rankd_gpu *gpu;
    rankd_error error;
    require(!rankd_gpu_open(0, &gpu, &error), "bench_cuda_kernels", &error);
    bench_shape llm = {RANKD_F32, 1, LLM_VOCABULARY, .k = LLM_K};
    if (!sampling_only)
        run_topk_and_sort(gpu, &llm, logits, vocabulary, quick);
    run_sampling(gpu, &llm, logits, vocabulary, quick);
    rankd_gpu_close(gpu);
    return EXIT_SUCCESS;
}
