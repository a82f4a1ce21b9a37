/* The GPU kernels, with faults. */
#include "kernels/cuda/host_values.h"
#include "proto/base/error.h"
#include "tests/recovery/faults.h"

static __global__ void trap() {
    __trap();
}

static __global__ void hang() {
    for (int milliseconds = 0; milliseconds < 15000; milliseconds++)
        __nanosleep(1000000);
}

extern "C" decltype(rk_cuda_launch_with_values) __real_rk_cuda_launch_with_values;

extern "C" rankd_status __wrap_rk_cuda_launch_with_values(const rankd_plan *plan, rk_opcode code,
                                                          const rk_args *args, rk_array_set on_host,
                                                          void *scratch, cudaStream_t stream,
                                                          rankd_error *error) {
    switch (code == RK_OP_SORT ? args->sort.shape.length : 0) {
    case KEYS_THAT_TRAP:
        trap<<<1, 1, 0, stream>>>();
        return RANKD_OK;
    case KEYS_THAT_HANG:
        hang<<<1, 1, 0, stream>>>();
        return RANKD_OK;
    case KEYS_THAT_FAIL_ONCE:
        return rk_fail(error, RANKD_DEVICE_FAULT, "an injected failure");
    case FEW_KEYS_LEFT_UNWRITTEN:
    case MANY_KEYS_LEFT_UNWRITTEN:
        return RANKD_OK;
    default:
        return __real_rk_cuda_launch_with_values(plan, code, args, on_host, scratch, stream, error);
    }
}
