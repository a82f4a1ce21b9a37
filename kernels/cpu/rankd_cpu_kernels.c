/* The public functions of the CPU kernels: threads, scratch, and checking a caller's arguments. */
#include "kernels/entropy.h"
#include "kernels/in_process.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_THREADS = 1024, SCRATCH_ALIGNMENT = 64 };
#define HUGE_PAGE_BYTES RK_MIB(2)

struct rankd_cpu {
    rk_cpu cpu;
    rk_thread_pool *thread_pool;
    pid_t process; /* that has the pool's threads */
};

static unsigned usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (unsigned)CPU_COUNT(&cpus);
}

rankd_status rankd_cpu_open(unsigned threads, rankd_cpu **cpu, rankd_error *error) {
    if (!cpu)
        return rk_invalid(error, "cpu is NULL; pass where to put the handle");
    *cpu = NULL;
    if (threads > MOST_THREADS)
        return rk_invalid(error, "threads is %u; it may be up to %d", threads, MOST_THREADS);
    if (!threads)
        threads = usable_cpus();
    rankd_cpu *made = malloc(sizeof *made);
    rk_thread_pool *thread_pool = made ? rk_thread_pool_create(threads) : NULL;
    if (!thread_pool) {
        free(made);
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot start %u threads", threads);
    }
    *made = (rankd_cpu){{rk_isa_detect(), threads}, thread_pool, getpid()};
    *cpu = made;
    return RANKD_OK;
}

void rankd_cpu_close(rankd_cpu *cpu) {
    if (cpu && cpu->process == getpid())
        rk_thread_pool_destroy(cpu->thread_pool);
    free(cpu);
}

static void *allocate_scratch(uint64_t bytes) {
    bool is_large = bytes >= 8 * HUGE_PAGE_BYTES;
    void *scratch;
    if (posix_memalign(&scratch, is_large ? HUGE_PAGE_BYTES : SCRATCH_ALIGNMENT, rk_max(bytes, 1)))
        return NULL;
    if (is_large)
        madvise(scratch, bytes, MADV_HUGEPAGE); /* a radix sort's scatter is limited by the TLB */
    return scratch;
}

rankd_status rk_run_on_cpu(rankd_cpu *cpu, const rk_operation *operation, const void *given,
                           const rk_supervisor *supervisor, rankd_error *error) {
    if (!cpu)
        return rk_invalid(error, "cpu is NULL");
    rk_args args;
    rk_cpu_plan plan;
    rankd_status status;
    if ((status = rk_args_load(operation, given, &args, error)) ||
        (status = rk_args_check_memory(operation, &args, error)) ||
        (status = rk_args_inspect(operation, &args, error)) ||
        (status = rk_supply_entropy(operation, &args, error)) ||
        (status = rk_cpu_plan_make(cpu->cpu, operation->code, &args, NULL, &plan, error)))
        return status;

    void *scratch = allocate_scratch(plan.scratch_bytes);
    if (!scratch)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes of scratch",
                       plan.scratch_bytes);
    bool has_team = plan.cpu.threads > 1 && cpu->process == getpid();
    bool has_finished = rk_cpu_run(&plan, operation->code, &args, scratch,
                                   has_team ? cpu->thread_pool : NULL, supervisor);
    uint64_t fault =
        has_finished && rk_can_fault(operation, &args) ? ((const rk_outcome *)scratch)->fault : 0;
    free(scratch);
    if (fault)
        return operation->explain(&args, ~fault, error);
    return has_finished ? RANKD_OK : rk_fail(error, RANKD_CANCELLED, "the job was stopped");
}

rankd_status rankd_sort_run(rankd_cpu *cpu, const rankd_sort_args *args, rankd_error *error) {
    return rk_run_on_cpu(cpu, &rk_sort_operation, args, NULL, error);
}

rankd_status rankd_topk_run(rankd_cpu *cpu, const rankd_topk_args *args, rankd_error *error) {
    return rk_run_on_cpu(cpu, &rk_topk_operation, args, NULL, error);
}

rankd_status rankd_sample_run(rankd_cpu *cpu, const rankd_sample_args *args, rankd_error *error) {
    return rk_run_on_cpu(cpu, &rk_sample_operation, args, NULL, error);
}

rankd_status rankd_verify_run(rankd_cpu *cpu, const rankd_verify_args *args, rankd_error *error) {
    return rk_run_on_cpu(cpu, &rk_verify_operation, args, NULL, error);
}
