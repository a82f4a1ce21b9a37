/* The record of what ran and what failed. */
#include "tests/conformance/ledger.h"

#include "tests/conformance/rules.h"
#include "tests/oracle/oracle.h"

#include <assert.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_ROUTES = 96, SHOWN_PER_ROUTE_AND_TEST = 3 };

typedef struct tally {
    char name[48]; /* "topk/radix" */
    unsigned runs, failures, failures_in_test;
} tally;

static const backend *tested;

/* In shared memory, since the check library forks a process for each test. */
static struct {
    char running[2048];
    tally tallies[MAX_ROUTES];
    unsigned runs_in_test, failures_in_test;
    unsigned long turns;
} * ledger;

/* This process takes one run in every `shard_count`. */
static unsigned long shard, shard_count = 1;

static void read_shard(void) {
    char *text = getenv("RANKD_TEST_SHARD");
    if (!text)
        return;
    shard = strtoul(text, &text, 10) - 1;
    shard_count = *text == '/' ? strtoul(text + 1, NULL, 10) : 0;
    if (shard >= shard_count)
        errx(EXIT_FAILURE, "set RANKD_TEST_SHARD to I/N, with I from 1 to N, or unset it");
}

bool ledger_is_our_turn(void) {
    return ledger->turns++ % shard_count == shard;
}

void ledger_open(const backend *engine) {
    tested = engine;
    read_shard();
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(ledger != MAP_FAILED);
}

static tally *tally_of(const rk_operation *operation, const char *route) {
    tally fresh = {0};
    snprintf(fresh.name, sizeof fresh.name, "%s/%s", operation->name, route);
    for (tally *entry = ledger->tallies; entry < ledger->tallies + MAX_ROUTES; entry++) {
        if (!entry->name[0])
            *entry = fresh;
        if (strcmp(entry->name, fresh.name) == 0)
            return entry;
    }
    abort();
}

void ledger_begin_test(void) {
    if (ledger->running[0])
        fprintf(stderr, "DIED %s\n", ledger->running);
    ledger->running[0] = '\0';
    ledger->runs_in_test = ledger->failures_in_test = 0;
    for (size_t i = 0; i < MAX_ROUTES; i++)
        ledger->tallies[i].failures_in_test = 0;
}

void ledger_end_test(void) {
    ck_assert_msg(!ledger->failures_in_test, "%u of %u runs failed", ledger->failures_in_test,
                  ledger->runs_in_test);
    ck_assert_msg(ledger->runs_in_test || shard_count > 1, "nothing ran");
}

static void describe_shape(const rankd_shape *shape, FILE *log) {
    if (shape->offsets)
        fprintf(log, "%" PRIu64 " segments in %" PRIu64 " (longest promised %" PRIu64 ")",
                shape->rows, shape->length, shape->longest);
    else
        fprintf(log, "%" PRIu64 " x %" PRIu64 " (stride %" PRIu64 ")", shape->rows, shape->length,
                shape->stride);
}

/* Each array with its misalignment, such as "keys+4 out_keys=keys". */
static void describe_arrays(const job *work, FILE *log) {
    const rk_operation *operation = work->request->operation;
    for (size_t i = 0; i < operation->array_count; i++) {
        const char *name = operation->arrays[i].name;
        if (work->blocks[i].memory)
            fprintf(log, " %s+%" PRIu64, name, work->blocks[i].start % BLOCK_ALIGNMENT);
        else if (rk_args_get(operation, &work->args, i))
            fprintf(log, " %s=%s", name, operation->arrays[work->home[i]].name);
    }
}

void ledger_begin_run(const job *work, variant way, const char *route) {
    const request *asked = work->request;
    FILE *log = fmemopen(ledger->running, sizeof ledger->running, "w");
    assert(log);
    fprintf(log, "seed %" PRIu64 ", %s (%s), %s/%s (%s): ", test_seed(), tested->name,
            tested->settings[way.setting], asked->operation->name, route,
            way.route ? "forced" : "chosen");
    describe_shape(&work->normal.any.shape, log);
    fprintf(log, ", %s, ", asked->data);
    operation_rules[asked->operation->code].describe(&asked->args, log);
    fprintf(log, ", case %" PRIx64 ",", asked->seed);
    describe_arrays(work, log);
    fclose(log);
}

void ledger_end_run(const rk_operation *operation, const char *route, const rankd_error *failure) {
    tally *entry = tally_of(operation, route);
    entry->runs++;
    ledger->runs_in_test++;
    if (failure) {
        entry->failures++;
        ledger->failures_in_test++;
        if (entry->failures_in_test++ < SHOWN_PER_ROUTE_AND_TEST)
            fprintf(stderr, "FAIL %s => %s\n", ledger->running, failure->message);
    }
    ledger->running[0] = '\0';
}

static const char *skipped_routes(void) {
    const char *list = getenv("RANKD_TEST_SKIP");
    return list ? list : "";
}

bool ledger_skips(const rk_operation *operation, const char *route) {
    const char *name = tally_of(operation, route)->name;
    for (const char *at = skipped_routes(); *at; at += strspn(at, ",")) {
        size_t length = strcspn(at, ",");
        if (length == strlen(name) && strncmp(at, name, length) == 0)
            return true;
        at += length;
    }
    return false;
}

void ledger_restart_without(const rk_operation *operation, const char *route) {
    char list[MAX_ROUTES * sizeof(tally)];
    snprintf(list, sizeof list, "%s,%s", tally_of(operation, route)->name, skipped_routes());
    fprintf(stderr, "starting again with RANKD_TEST_SKIP=%s\n", list);
    fflush(stdout);
    setenv("RANKD_TEST_SKIP", list, 1);
    execl("/proc/self/exe", "test_conformance", NULL);
    abort();
}

void ledger_audit(const rk_operation *only) {
    unsigned idle = 0;
    for (rk_opcode code = 0; tested->routes && code < ORACLE_OPERATIONS; code++)
        for (const char *const *route = tested->routes(code); *route; route++)
            idle += (!only || code == only->code) &&
                    !tally_of(operation_rules[code].operation, *route)->runs &&
                    !(tested->lacks && tested->lacks(*route));
    for (size_t i = 0; i < MAX_ROUTES && ledger->tallies[i].name[0]; i++) {
        const tally *entry = &ledger->tallies[i];
        if (!only || strncmp(entry->name, only->name, strlen(only->name)) == 0)
            printf("%-32s %6u runs %6u failed\n", entry->name, entry->runs, entry->failures);
    }
    fflush(stdout);
    ck_assert_msg(!skipped_routes()[0], "routes were skipped: %s", skipped_routes());
    ck_assert_msg(!idle || shard_count > 1, "%u routes never ran", idle);
}
