/* The CPU engine. A small job runs on one thread, in that thread's own arena; a large one takes
 * memory from the pool and shares the thread pool. */
#include "daemon/engine/overrun.h"
#include "daemon/engine/pool.h"
#include "daemon/engine/workers.h"
#include "kernels/cpu/cpu_kernels.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ipc/standing.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* One client may have two, which keep the threads busy. The third is for another client. */
enum { LARGE_SLOTS = 3, MOST_SMALL_THREADS = 16, SCRATCH_ALIGNMENT = 64 };
/* A client that has sent a small job is expected to send another for this long. */
enum { RECENT_MS = 100 };
/* That client and the loop would wait milliseconds for a core if large jobs had them all. So other
 * clients' large jobs then leave them up to two cores, and at most a quarter. */
enum { SPARE_CORES = 2 };
/* This reserves addresses only. An arena takes as much memory as its largest job has needed. */
#define ARENA_BYTES RK_MIB(4)
#define CORE_CACHE_BYTES RK_MIB(2)
enum { LINE_BYTES = 64 };

typedef struct cpu_engine {
    rk_engine base;
    rk_cpu cpu;
    rk_link waiting; /* small jobs that the loop may run, for `assist` */
    rk_workers *small, *large;
    unsigned small_threads;
    char *arenas; /* one for each small thread, then the loop's */
    rk_thread_pool *thread_pool;
    unsigned most_busy; /* threads on large jobs, while another client has small ones */
    uint64_t last_large_client;
    struct {
        uint64_t client, estimate_ns, until_ns;
    } quickest; /* of the recent small jobs */
    rk_pool pool;
} cpu_engine;

/* The scratch that an input needs for an aligned copy, or 0 if it is aligned already. */
static uint64_t realignment_bytes(const rk_job *job, size_t index) {
    rk_extent extent = job->extents[index];
    uintptr_t address = (uintptr_t)rk_args_get(job->operation, &job->args, index);
    bool aligned = address % rk_extent_alignment(extent) == 0;
    return aligned ? 0 : rk_round_up(extent.bytes, SCRATCH_ALIGNMENT);
}

/* Returns false if the job has failed. */
static bool make_plan(rk_cpu cpu, rk_job *job, rk_cpu_plan *plan, uint64_t *memory_bytes) {
    if (!rk_job_prepare(job) ||
        rk_cpu_plan_make(cpu, job->operation->code, &job->args, NULL, plan, &job->error))
        return false;
    *memory_bytes = plan->scratch_bytes;
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->extents[i].bytes)
            *memory_bytes = rk_add(*memory_bytes, realignment_bytes(job, i));
    return true;
}

static bool checkpoint(void *job) {
    return rk_job_checkpoint(job);
}

static bool commit(void *job) {
    return rk_job_commit(job);
}

static void execute(const cpu_engine *engine, rk_job *job, const rk_cpu_plan *plan, char *memory,
                    const rk_supervisor *supervisor) {
    const rk_operation *operation = job->operation;
    rk_args args = job->args;
    uint64_t start_ns = rk_now_ns();
    for (size_t i = 0; i < operation->array_count; i++) {
        uint64_t room = job->extents[i].bytes ? realignment_bytes(job, i) : 0;
        if (!room)
            continue;
        if (!rk_job_copy(job, memory, rk_args_get(operation, &args, i), job->extents[i].bytes))
            return;
        rk_args_set(operation, &args, i, memory);
        memory += room;
    }
    job->route = plan->route;
    job->copy_ns = rk_now_ns() - start_ns;
    if (!rk_cpu_run(plan, operation->code, &args, memory, engine->thread_pool, supervisor))
        job->error = RK_STOPPED_ERROR;
    else if (rk_job_has_outcome(job))
        rk_job_conclude(job, (const rk_outcome *)memory);
    job->kernel_ns = rk_now_ns() - start_ns - job->copy_ns;
}

/* A GPU writes half as fast to lines that a core's own caches hold. So this moves the inputs to the
 * shared cache, ready for the next step. Processors without the instruction ignore it. */
static void release_inputs(const rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++) {
        uint64_t bytes = job->extents[i].bytes;
        if (job->operation->arrays[i].role != RK_INPUT || job->places[i] == RK_PLACE_INLINE)
            continue;
        const char *array = rk_args_get(job->operation, &job->args, i);
        for (uint64_t at = bytes - rk_min(bytes, CORE_CACHE_BYTES); at < bytes; at += LINE_BYTES) {
#ifdef __x86_64__
            __asm__ volatile("cldemote %0" : : "m"(array[at]));
#else
            (void)array;
#endif
        }
    }
}

/* Lets the client go on at once, since it need not wait for the loop or for release_inputs(). */
static void end_step(rk_job *job) {
    rk_word_store(job->step.word, RANKD_STEP_DONE);
    job->step.is_signalled = true;
    if (job->step.is_from_gpu)
        release_inputs(job);
}

static void run_small(void *context, unsigned thread, rk_job *job) {
    cpu_engine *engine = context;
    rk_cpu_plan plan;
    uint64_t bytes;
    if (make_plan((rk_cpu){engine->cpu.isa, 1}, job, &plan, &bytes)) {
        rk_overrun overrun;
        rk_supervisor supervisor = rk_overrun_watch(&overrun, job);
        if (bytes > ARENA_BYTES)
            rk_job_outgrow(job);
        else
            execute(engine, job, &plan, engine->arenas + thread * ARENA_BYTES, &supervisor);
    }
    if (job->step.series && !job->error.status)
        end_step(job);
    rk_engine_finish(&engine->base, job);
}

/* Each thread has scratch of its own, so a job past the memory limit may fit with fewer. */
static bool make_fitting_plan(cpu_engine *engine, rk_job *job, rk_cpu_plan *plan, uint64_t *bytes) {
    for (rk_cpu cpu = engine->cpu; make_plan(cpu, job, plan, bytes); cpu.threads /= 2)
        if (*bytes <= rk_pool_most_for_a_job(&engine->pool) || cpu.threads == 1)
            return true;
    return false;
}

static void run_large(void *context, unsigned thread, rk_job *job) {
    (void)thread;
    cpu_engine *engine = context;
    rk_cpu_plan plan;
    uint64_t bytes;
    rk_pool_block *block;
    if (make_fitting_plan(engine, job, &plan, &bytes) &&
        (block = rk_pool_take(&engine->pool, bytes, job))) {
        execute(engine, job, &plan, block->data, &(rk_supervisor){checkpoint, commit, job});
        rk_pool_return(&engine->pool, block);
    }
    rk_engine_finish(&engine->base, job);
}

static void rest(void *context) {
    rk_pool_trim(&((cpu_engine *)context)->pool);
}

static void note_if_quickest(cpu_engine *engine, const rk_job *job) {
    uint64_t now_ns = rk_now_ns();
    if (job->client != engine->quickest.client && now_ns < engine->quickest.until_ns &&
        job->estimate_ns > engine->quickest.estimate_ns)
        return;
    engine->quickest.client = job->client;
    engine->quickest.estimate_ns = job->estimate_ns;
    engine->quickest.until_ns = now_ns + RECENT_MS * UINT64_C(1000000);
}

/* Nobody is answered while the loop runs a job. So it takes none that would keep another client
 * waiting for over 1.5 times as long as that client's own jobs take. */
static bool suits_the_loop(const cpu_engine *engine, const rk_job *job) {
    return job->estimate_ns <= RK_ASSISTED_JOB_NS &&
           2 * job->estimate_ns <= 3 * engine->quickest.estimate_ns;
}

static void submit(rk_engine *base, rk_job *job) {
    cpu_engine *engine = (cpu_engine *)base;
    if (job->size_class == RK_LARGE) {
        engine->last_large_client = job->client;
        rk_workers_submit(engine->large, job);
        return;
    }
    note_if_quickest(engine, job);
    if (suits_the_loop(engine, job))
        rk_list_append(&engine->waiting, &job->link);
    else
        rk_workers_submit(engine->small, job);
    if (job->client != engine->last_large_client)
        rk_thread_pool_hold_back(engine->thread_pool, engine->most_busy, RECENT_MS);
}

static void finish_stopped(rk_engine *base, rk_workers *workers) {
    for (rk_job *job; (job = rk_workers_take_stopped(workers));)
        rk_engine_finish(base, job);
}

static bool assist(rk_engine *base, bool will_return) {
    (void)will_return;
    cpu_engine *engine = (cpu_engine *)base;
    finish_stopped(base, engine->small);
    finish_stopped(base, engine->large);
    bool alone = engine->waiting.next == engine->waiting.previous;
    for (rk_link *first; (first = rk_list_pop(&engine->waiting));) {
        rk_job *job = RK_CONTAINER(first, rk_job, link);
        if (alone)
            run_small(engine, engine->small_threads, job);
        else
            rk_workers_submit(engine->small, job);
    }
    return false; /* polling would take a core from the jobs */
}

static rk_memory_figures memory(rk_engine *base) {
    return rk_pool_figures(&((cpu_engine *)base)->pool);
}

static bool is_broken(rk_engine *base, rankd_error *cause) {
    (void)base, (void)cause;
    return false;
}

static void destroy(rk_engine *base) {
    cpu_engine *engine = (cpu_engine *)base;
    rk_workers_destroy(engine->small);
    rk_workers_destroy(engine->large);
    if (engine->thread_pool)
        rk_thread_pool_destroy(engine->thread_pool);
    if (engine->arenas != MAP_FAILED)
        munmap(engine->arenas, (engine->small_threads + 1) * ARENA_BYTES);
    rk_pool_fini(&engine->pool);
    free(engine);
}

static char *allocate(rk_engine *base, uint64_t bytes, rankd_error *error) {
    (void)base;
    char *memory = rk_host_allocate(bytes);
    if (!memory)
        rk_error_set(error, RANKD_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes", bytes);
    return memory;
}

static void release(rk_engine *base, char *memory, uint64_t bytes) {
    (void)base;
    munmap(memory, bytes);
}

static unsigned usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (unsigned)CPU_COUNT(&cpus);
}

static void describe(cpu_engine *engine) {
    unsigned threads = engine->cpu.threads;
    rk_engine_profile *profile = &engine->base.profile;
    *profile = (rk_engine_profile){
        .kind = RANKD_ENGINE_CPU,
        .slots = {[RK_SMALL] = 2 * engine->small_threads + 1, [RK_LARGE] = LARGE_SLOTS},
        .resident_bytes = rk_host_bytes() / 4,
        /* From top-k of one row of 128,256 and a sort of 2^24 keys. Memory feeds about 8 threads.
         */
        .cost = {.fixed_ns = 1000,
                 .byte_ns = {0.05, 0.03, 0.03},
                 .row_ns = 50,
                 .result_ns = 10,
                 .step_ns = 3,
                 .large_speedup = (double)rk_min(threads, 8)}};
    snprintf(profile->name, sizeof profile->name, "%u %s, %s", threads,
             threads == 1 ? "thread" : "threads", rk_isa_name(engine->cpu.isa));
}

rankd_status rk_cpu_engine_create(const rk_engine_config *config, rk_engine **made_engine,
                                  rankd_error *error) {
    static const rk_engine_calls calls = {submit,  assist,   memory, is_broken,
                                          destroy, allocate, release};
    cpu_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for the cpu engine");
    unsigned threads = config->cpu_threads ? config->cpu_threads : usable_cpus();
    engine->base = (rk_engine){.calls = &calls, .config = *config};
    engine->cpu = (rk_cpu){rk_isa_detect(), threads};
    engine->small_threads = (unsigned)rk_min(threads, MOST_SMALL_THREADS);
    unsigned cores = usable_cpus(), spare = (unsigned)rk_min(SPARE_CORES, cores / 4);
    engine->most_busy = spare ? cores - spare : UINT_MAX;
    describe(engine);
    rk_list_init(&engine->waiting);
    rk_pool_init_host(&engine->pool, config->memory_limit_bytes, config->client_memory_limit_bytes);

    engine->arenas = mmap(NULL, (engine->small_threads + 1) * ARENA_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    engine->thread_pool = rk_thread_pool_create(threads);
    engine->small = rk_workers_create(
        &(rk_workers_config){"rankd-cpu-small", engine->small_threads, engine, run_small, NULL, 0});
    engine->large = rk_workers_create(
        &(rk_workers_config){"rankd-cpu-large", LARGE_SLOTS, engine, run_large, rest, 0});
    if (engine->arenas == MAP_FAILED || !engine->thread_pool || !engine->small || !engine->large) {
        destroy(&engine->base);
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot start the cpu engine's %u threads",
                       threads);
    }
    *made_engine = &engine->base;
    return RANKD_OK;
}
