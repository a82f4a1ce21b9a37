/* Planning and launching a companion. */
#include "kernels/cuda/companions/companions.h"
#include "proto/error.h"

#include <cuda_runtime.h>

rankd_status rk_cuda_companion_plan(const rankd_gpu *, rk_opcode code, const rk_args *,
                                    rankd_plan *plan, rankd_error *error) {
    *plan = {0, "copy"};
    return code == RK_OP_COPY
               ? RANKD_OK
               : rk_fail(error, RANKD_UNSUPPORTED, "the cuda engine does not have this operation");
}

rankd_status rk_cuda_companion_launch(const rankd_plan *, rk_opcode, const rk_args *args, void *,
                                      cudaStream_t stream, rankd_error *error) {
    const rankd_copy_args &copy = args->copy;
    cudaError_t failure = cudaMemcpyAsync(
        copy.out_items, copy.items, copy.shape.length * copy.item_bytes, cudaMemcpyDefault, stream);
    return failure ? rk_fail(error, RANKD_DEVICE_FAULT, "copying: %s", cudaGetErrorString(failure))
                   : RANKD_OK;
}
