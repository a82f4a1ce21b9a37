/* bench_cuda_kernels: chooses cases by its options, and times or lists them. */
#include "proto/base/size.h"
#include "tests/bench/cuda/contest.h"
#include "tests/bench/cuda/measure.h"
#include "tests/bench/cuda/sample/contest.h"
#include "tests/bench/cuda/sample/measure.h"
#include "tests/bench/cuda/tuning.h"
#include "tests/support/bench.h"

#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char usage[] =
    "usage: bench_cuda_kernels [OPTION]...\n"
    "  --table NAME       only sort, topk, sample, attention, random or fresh\n"
    "  --match PATTERN    only cases with this in \"SHAPE; DATA\", where * is any text\n"
    "  --quick            only small sorts and LLM batches, on ordinary data\n"
    "  --logits FILE --vocabulary N\n"
    "                     also raw f32 rows of N logits\n"
    "  --peer LIBRARY     also the peers that peers/build.sh put in it\n"
    "  --try FIELD=VALUE  also rankd with this change to its tuning table; commas join several\n"
    "  --library FILE     also the sampler of this librankd_kernels.so, where it has the features\n"
    "  --replays N        the median of at most N replays, from 1 to 15\n"
    "  --overlap          let each top-k overlap the one before it, if it can\n"
    "  --keep-going       after a wrong sample, go on and fail at the end\n"
    "  --list             print the cases and time nothing\n"
    "  --tuning           print the tuning table and time nothing\n"
    "--table, --match, --peer, --try and --library may be repeated.\n";

enum { MOST_REPEATS = 4096, FEWEST_LOGITS = 50, EXIT_USAGE = 2 };

typedef struct words {
    const char *items[MOST_REPEATS];
    size_t count;
} words;

typedef struct benchmark {
    unsigned tables; /* a bit for each, or 0 for all */
    words patterns, changes, libraries;
    sampler_build builds[MOST_REPEATS]; /* one for each library */
    bool quick, lists, keeps_going, failed;
    real_logits logits;
    rankd_gpu *gpu;
    size_t cases;
} benchmark;

static void add_word(words *to, const char *word) {
    if (to->count == MOST_REPEATS)
        errx(EXIT_USAGE, "an option can be given at most %d times", MOST_REPEATS);
    to->items[to->count++] = word;
}

static void add_table(benchmark *self, const char *name) {
    unsigned table = 0;
    while (table < TABLE_COUNT && strcmp(name, table_options[table]) != 0)
        table++;
    if (table == TABLE_COUNT)
        errx(EXIT_USAGE, "--table is %s but must be sort, topk, sample, attention, random or fresh",
             name);
    self->tables |= 1U << table;
}

static void read_logits(real_logits *logits, const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status))
        err(EXIT_FAILURE, "%s", path);
    size_t bytes = (size_t)status.st_size, row_bytes = rk_mul(logits->vocabulary, sizeof(float));
    if (!bytes || bytes % row_bytes)
        errx(EXIT_FAILURE, "%s: %zu bytes are not rows of %zu", path, bytes, row_bytes);
    logits->keys = malloc(bytes);
    logits->rows = bytes / row_bytes;
    bench_require(logits->keys && fread(logits->keys, 1, bytes, file) == bytes, path, NULL);
    (void)fclose(file);
}

static void read_options(benchmark *self, int argc, char **argv) {
    static const struct option options[] = {{"table", required_argument, NULL, 't'},
                                            {"match", required_argument, NULL, 'm'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"logits", required_argument, NULL, 'l'},
                                            {"vocabulary", required_argument, NULL, 'v'},
                                            {"peer", required_argument, NULL, 'p'},
                                            {"try", required_argument, NULL, 'c'},
                                            {"library", required_argument, NULL, 'b'},
                                            {"replays", required_argument, NULL, 'r'},
                                            {"overlap", no_argument, NULL, 'o'},
                                            {"keep-going", no_argument, NULL, 'k'},
                                            {"list", no_argument, NULL, 'L'},
                                            {"tuning", no_argument, NULL, 'T'},
                                            {0}};
    const char *logits_path = NULL;
    bool understood = true;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 't':
            add_table(self, optarg);
            break;
        case 'm':
            add_word(&self->patterns, optarg);
            break;
        case 'q':
            self->quick = true;
            break;
        case 'l':
            logits_path = optarg;
            break;
        case 'v':
            self->logits.vocabulary = strtoull(optarg, NULL, 10);
            break;
        case 'p':
            load_peers(optarg);
            break;
        case 'c':
            if (!tuning_set(optarg))
                errx(EXIT_USAGE, "--try is %s but must be a field of --tuning, = and a number",
                     optarg);
            add_word(&self->changes, optarg);
            break;
        case 'b':
            add_word(&self->libraries, optarg);
            break;
        case 'r':
            understood &= timing_limit_replays(strtoull(optarg, NULL, 10));
            break;
        case 'o':
            timing_allow_overlap();
            break;
        case 'k':
            self->keeps_going = true;
            break;
        case 'L':
            self->lists = true;
            break;
        case 'T':
            tuning_print();
            exit(EXIT_SUCCESS);
        default:
            understood = false;
        }
    }
    uint64_t vocabulary = self->logits.vocabulary;
    if (!understood || optind < argc || (logits_path ? vocabulary < FEWEST_LOGITS : vocabulary)) {
        (void)fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    if (logits_path)
        read_logits(&self->logits, logits_path);
}

static bool is_chosen(const benchmark *self, bench_table table, const char *shape,
                      const char *data) {
    char text[256], pattern[256];
    (void)snprintf(text, sizeof text, "%s; %s", shape, data);
    bool matches = !self->patterns.count;
    for (size_t i = 0; !matches && i < self->patterns.count; i++) {
        (void)snprintf(pattern, sizeof pattern, "*%s*", self->patterns.items[i]);
        matches = fnmatch(pattern, text, 0) == 0;
    }
    return matches && (!self->tables || self->tables >> table & 1);
}

/* All that torch_peer.py needs to make the same inputs and do the same work. */
static void list(const bench_case *each) {
    const bench_shape *shape = &each->shape;
    layout rows = layout_of(each);
    printf("{\"table\": \"%s\", \"shape\": \"%s\", \"data\": \"%s\", \"dtype\": \"%s\", ",
           table_names[each->table], each->name, each->data, rankd_dtype_name(shape->dtype));
#define NUMBER(name, value) printf("\"" name "\": %" PRIu64 ", ", (uint64_t)(value))
    NUMBER("dtype_code", shape->dtype);
    NUMBER("kind", each->kind);
    NUMBER("rows", shape->rows);
    NUMBER("length", shape->length);
    NUMBER("shortest", shape->shortest);
    NUMBER("giant", shape->giant);
    NUMBER("sets", rows.sets);
    NUMBER("pool_rows", rows.pool_rows);
    NUMBER("values", shape->values);
    NUMBER("k", shape->k);
    NUMBER("sorted", !shape->unsorted);
#undef NUMBER
    printf("\"unsorted\": %d}\n", shape->unsorted || shape->k <= SMALL_K);
    free(rows.offsets);
}

static void list_sample(const sample_case *each) {
    bench_case listed = {TABLE_SAMPLE,
                         {each->logits.dtype, each->requests, .length = each->logits.vocabulary},
                         each->logits.kind,
                         .data = each->data};
    (void)snprintf(listed.name, sizeof listed.name, "%s", each->name);
    list(&listed);
}

static void open_gpu(benchmark *self) {
    rankd_error error;
    tuning_set(NULL);
    if (self->gpu)
        return;
    bench_require(!rankd_gpu_open(0, &self->gpu, &error), "opening the GPU", &error);
    for (size_t i = 0; i < self->libraries.count; i++)
        self->builds[i] = load_sampler(self->libraries.items[i]);
}

static void measure(benchmark *self, const bench_case *each) {
    open_gpu(self);
    trial run;
    trial_init(&run, each);
    if (each->table == TABLE_FRESH) {
        measure_fresh_inputs(self->gpu, &run);
        trial_fini(&run);
        return;
    }
    measure_rankd(self->gpu, &run, "rankd");
    for (size_t i = 0; i < self->changes.count; i++) {
        tuning_set(self->changes.items[i]);
        measure_rankd(self->gpu, &run, self->changes.items[i]);
    }
    measure_floor(&run);
    measure_peers(&run);
    trial_fini(&run);
}

static void visit(const bench_case *each, void *context) {
    benchmark *self = context;
    if (!is_chosen(self, each->table, each->name, each->data))
        return;
    self->cases++;
    if (self->lists)
        list(each);
    else
        measure(self, each);
}

static void measure_build(benchmark *self, const sampler_build *build, const batches *work,
                          const char *subject, bool may_refuse) {
    rankd_error why;
    sampler_outcome outcome = measure_sampler(build, work, subject, &why);
    if (outcome == SAMPLER_RIGHT || (outcome == SAMPLER_REFUSED && may_refuse))
        return;
    warnx("%s on %s; %s failed: %s", subject, work->of->name, work->of->data, why.message);
    if (!self->keeps_going)
        exit(EXIT_FAILURE);
    self->failed = true;
}

static void measure_sample(benchmark *self, const sample_case *each) {
    open_gpu(self);
    batches work;
    batches_init(&work, each);
    const sampler_build linked = linked_sampler(self->gpu);
    measure_build(self, &linked, &work, "rankd", false);
    for (size_t i = 0; i < self->changes.count; i++) {
        tuning_set(self->changes.items[i]);
        measure_build(self, &linked, &work, self->changes.items[i], false);
    }
    for (size_t i = 0; i < self->libraries.count; i++)
        measure_build(self, &self->builds[i], &work, self->libraries.items[i], true);
    measure_sample_floor(&work);
    measure_sample_peers(&work);
}

static void visit_sample(const sample_case *each, void *context) {
    benchmark *self = context;
    if (!is_chosen(self, TABLE_SAMPLE, each->name, each->data))
        return;
    self->cases++;
    if (self->lists)
        list_sample(each);
    else
        measure_sample(self, each);
}

int main(int argc, char **argv) {
    static benchmark self;
    read_options(&self, argc, argv);
    const real_logits *real = self.logits.keys ? &self.logits : NULL;
    visit_cases(real, self.quick, visit, &self);
    visit_samples(real, self.quick, visit_sample, &self);
    if (!self.cases)
        errx(EXIT_USAGE, "no case matches; --list shows them all");
    if (self.gpu)
        rankd_gpu_close(self.gpu);
    free(self.logits.keys);
    return self.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
