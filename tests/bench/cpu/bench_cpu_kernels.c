/* Times the CPU kernels on all cores, each shape after the oracle has accepted its result. */
#include "kernels/cpu/cpu_kernels.h"
#include "proto/size.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/bench.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MIN_SAMPLES = 3, MAX_SAMPLES = 2001, BUDGET_US = 60000, QUICK_MAX_KEYS = 1 << 20 };

typedef struct shape {
    rk_opcode code;
    rankd_dtype dtype;
    uint64_t rows, length;
    uint64_t k;       /* top-k */
    bool permutation; /* sort */
    bool hard_data;   /* also timed on every hard distribution */
} shape;

/* peers.py times the same shapes. */
static const shape shapes[] = {
    {RK_OP_TOPK, RANKD_F32, 1, 128256, .k = 50, .hard_data = true},
    {RK_OP_TOPK, RANKD_F32, 64, 128256, .k = 50},
    {RK_OP_TOPK, RANKD_F16, 1, 128256, .k = 50},
    {RK_OP_TOPK, RANKD_F32, 1, 128256, .k = 1024, .hard_data = true},
    {RK_OP_TOPK, RANKD_F32, 16384, 256, .k = 8},
    {RK_OP_TOPK, RANKD_F32, 1, 1 << 24, .k = 100},
    {RK_OP_SORT, RANKD_F32, 1, 1 << 24, .permutation = true},
    {RK_OP_SORT, RANKD_F32, 1, 1 << 20, .permutation = true, .hard_data = true},
    {RK_OP_SORT, RANKD_U32, 1, 1 << 24, .permutation = false},
    {RK_OP_SORT, RANKD_F64, 1, 1 << 20, .permutation = true},
    {RK_OP_SORT, RANKD_F32, 256, 4096, .permutation = true},
    {RK_OP_SORT, RANKD_F32, 4096, 256, .permutation = true},
    {RK_OP_SORT, RANKD_F32, 65536, 16, .permutation = true},
};

typedef struct machine {
    rk_cpu cpu;
    rk_team *team;
} machine;

/* On huge pages where the system allows it, as NumPy's large arrays are. */
static void *allocate(uint64_t bytes) {
    bytes = rk_round_up(bytes + 1, RK_MIB(2));
    void *memory = aligned_alloc(RK_MIB(2), bytes);
    if (!memory)
        err(EXIT_FAILURE, "allocating %" PRIu64 " bytes", bytes);
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static rk_args make_args(const shape *timed, const void *keys, void *out_keys, void *out_indices) {
    rankd_shape rows = rankd_rows(timed->rows, timed->length, timed->length);
    if (timed->code == RK_OP_TOPK)
        return (rk_args){.topk = {.size = sizeof(rankd_topk_args),
                                  .shape = rows,
                                  .dtype = timed->dtype,
                                  .k = timed->k,
                                  .keys = keys,
                                  .out_keys = out_keys,
                                  .out_indices = out_indices}};
    return (rk_args){.sort = {.size = sizeof(rankd_sort_args),
                              .shape = rows,
                              .dtype = timed->dtype,
                              .keys = keys,
                              .out_keys = out_keys,
                              .out_indices = timed->permutation ? out_indices : NULL}};
}

static void time_shape(const machine *on, const shape *timed, const char *data, const void *keys) {
    bool topk = timed->code == RK_OP_TOPK;
    char name[96], detail[32];
    if (topk)
        snprintf(detail, sizeof detail, "k %" PRIu64, timed->k);
    else
        snprintf(detail, sizeof detail, timed->permutation ? "with permutation" : "keys only");
    snprintf(name, sizeof name, "%s %" PRIu64 " x %" PRIu64 ", %s", rankd_dtype_name(timed->dtype),
             timed->rows, timed->length, detail);

    uint64_t results = timed->rows * (topk ? timed->k : timed->length);
    void *out_keys = allocate(results * rankd_dtype_bytes(timed->dtype));
    void *out_indices = allocate(results * sizeof(int64_t));
    const rk_operation *operation = topk ? &rk_topk_operation : &rk_sort_operation;
    rk_args given = make_args(timed, keys, out_keys, out_indices), args;
    rk_cpu_plan plan;
    rankd_error error;
    if (rk_args_load(operation, &given, &args, &error) ||
        rk_args_inspect(operation, &args, &error) ||
        rk_cpu_plan_make(on->cpu, timed->code, &args, NULL, &plan, &error))
        errx(EXIT_FAILURE, "%s: %s", name, error.message);
    void *scratch = allocate(plan.scratch_bytes);

    rk_cpu_run(&plan, timed->code, &args, scratch, on->team, NULL);
    if (!(topk ? oracle_judge_topk(&given.topk, &error) : oracle_judge_sort(&given.sort, &error)))
        errx(EXIT_FAILURE, "%s, %s: wrong result: %s", name, data, error.message);

    static double samples[MAX_SAMPLES];
    size_t count = 0;
    for (double spent = 0; count < MIN_SAMPLES || (count < MAX_SAMPLES && spent < BUDGET_US);) {
        double start = bench_now_us();
        rk_cpu_run(&plan, timed->code, &args, scratch, on->team, NULL);
        spent += samples[count++] = bench_now_us() - start;
    }
    bench_record(topk ? "cpu topk" : "cpu sort", name, data, "rankd", plan.route,
                 bench_quantile(samples, count, 0.5));
    free(scratch);
    free(out_indices);
    free(out_keys);
}

static void time_generated(const machine *on, const shape *timed) {
    uint64_t count = timed->rows * timed->length;
    void *keys = allocate(count * rankd_dtype_bytes(timed->dtype));
    for (keygen_kind kind = 0; kind < KEYGEN_KIND_COUNT; kind++) {
        if (kind != KEYGEN_NORMAL && !timed->hard_data)
            continue;
        keygen_fill(keys, timed->dtype, count, kind, 1);
        time_shape(on, timed, keygen_name(kind), keys);
    }
    free(keys);
}

static void time_logits(const machine *on, const char *path, uint64_t vocabulary) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status))
        err(EXIT_FAILURE, "%s", path);
    uint64_t bytes = (uint64_t)status.st_size, row_bytes = rk_mul(vocabulary, sizeof(float));
    if (!bytes || bytes % row_bytes)
        errx(EXIT_FAILURE, "%s has %" PRIu64 " bytes, which is not whole rows of %" PRIu64 " f32",
             path, bytes, vocabulary);
    void *keys = allocate(bytes);
    if (fread(keys, 1, bytes, file) != bytes)
        err(EXIT_FAILURE, "%s", path);
    fclose(file);
    const shape of_logits[] = {
        {RK_OP_TOPK, RANKD_F32, 1, vocabulary, .k = 50},
        {RK_OP_TOPK, RANKD_F32, bytes / row_bytes, vocabulary, .k = 50},
        {RK_OP_SORT, RANKD_F32, bytes / row_bytes, vocabulary, .permutation = true},
    };
    for (size_t i = 0; i < RK_COUNT(of_logits); i++) {
        time_shape(on, &of_logits[i], "real logits", keys);
        time_generated(on, &of_logits[i]);
    }
    free(keys);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"logits", required_argument, NULL, 'l'},
                                            {"vocabulary", required_argument, NULL, 'v'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {0}};
    const char *logits = NULL;
    uint64_t vocabulary = 0;
    bool quick = false, unknown = false;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'l')
            logits = optarg;
        else if (option == 'v')
            vocabulary = strtoull(optarg, NULL, 10);
        else if (option == 'q')
            quick = true;
        else
            unknown = true;
    }
    if (unknown || optind < argc || !logits != !vocabulary)
        errx(2, "usage: bench_cpu_kernels [--logits FILE --vocabulary N] [--quick]");

    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        err(EXIT_FAILURE, "counting the cores");
    machine on = {.cpu = {rk_isa_detect(), (unsigned)CPU_COUNT(&allowed)}};
    on.team = rk_team_create(on.cpu.threads);
    if (!on.team)
        errx(EXIT_FAILURE, "cannot start %u threads", on.cpu.threads);
    for (size_t i = 0; i < RK_COUNT(shapes); i++)
        if (!quick || shapes[i].rows * shapes[i].length <= QUICK_MAX_KEYS)
            time_generated(&on, &shapes[i]);
    if (logits)
        time_logits(&on, logits, vocabulary);
    rk_team_destroy(on.team);
    return EXIT_SUCCESS;
}
