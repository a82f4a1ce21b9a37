/* The CPU kernels, with faults. */
#include "kernels/cpu/cpu_kernels.h"
#include "tests/recovery/faults.h"

#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(rk_cpu_run) __real_rk_cpu_run, __wrap_rk_cpu_run;

bool __wrap_rk_cpu_run(const rk_cpu_plan *plan, rk_opcode code, const rk_args *args, void *scratch,
                       rk_team *team, const atomic_bool *stop) {
    uint64_t keys = code == RK_OP_SORT ? args->sort.shape.length : 0;
    if (keys == KEYS_THAT_HANG)
        sleep(15);
    return keys == FEW_KEYS_LEFT_UNWRITTEN || keys == MANY_KEYS_LEFT_UNWRITTEN ||
           __real_rk_cpu_run(plan, code, args, scratch, team, stop);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
