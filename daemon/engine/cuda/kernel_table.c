/* The CUDA engine's table of kernels. */
#include "daemon/engine/cuda/kernel_table.h"

#include "daemon/engine/cuda/slow_calls.h"
#include "kernels/cuda/companions/companions.h"
#include "kernels/cuda/companions/records.h"
#include "kernels/cuda/host_values.h"

static rankd_status plan_ranking(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                 rankd_plan *plan, rankd_error *error) {
    return rk_cuda_plan(gpu, code, args, NULL, plan, error);
}

static rankd_status launch_ranking(const rk_cuda_work *work, rankd_error *error) {
    return rk_cuda_launch_with_values(work->plan, work->code, work->args, work->on_host,
                                      work->scratch, work->stream, error);
}

static bool always(const rk_args *args) {
    (void)args;
    return true;
}

static bool unless_padded(const rk_args *args) {
    return !rk_topk_is_padded(&args->topk);
}

#if RK_HAVE_CUDA_COMPANIONS
static rankd_status launch_companion(const rk_cuda_work *work, rankd_error *error) {
    return rk_cuda_companion_launch(work->plan, work->code, work->args, work->scratch,
                                    work->outcome, work->stream, error);
}

static rankd_status launch_records(const rk_cuda_work *work, rankd_error *error) {
    rk_slow_call_begin(); /* it may load a kernel */
    rankd_status status = rk_cuda_records_launch(work->plan, work->code, work->args, work->scratch,
                                                 work->stream, error);
    rk_slow_call_end();
    return status;
}

static rankd_status launch_columns(const rk_cuda_work *work, rankd_error *error) {
    return rk_cuda_sort_columns_launch(work->plan, work->args, work->scratch, work->outcome,
                                       work->stream, work->checkpoint, error);
}
#endif

static const rk_cuda_kernel kernels[RK_OP_COUNT] = {
    [RK_OP_SORT] = {plan_ranking, launch_ranking, .cuts_rows = always, .overlaps_pcie = true},
    [RK_OP_TOPK] = {plan_ranking, launch_ranking, rk_cuda_share_key, .cuts_rows = unless_padded},
    [RK_OP_SAMPLE] = {plan_ranking, launch_ranking, .share_key = rk_cuda_share_key},
    [RK_OP_VERIFY] = {plan_ranking, launch_ranking, .share_key = rk_cuda_share_key},
#if RK_HAVE_CUDA_COMPANIONS
    [RK_OP_SORT_RECORDS] = {rk_cuda_records_plan, launch_records, .may_block = true},
    [RK_OP_TOPK_RECORDS] = {rk_cuda_records_plan, launch_records, .may_block = true},
    [RK_OP_SORT_COLUMNS] = {rk_cuda_sort_columns_plan, launch_columns, .may_block = true},
#define X(CODE, name) [RK_OP_##CODE] = {rk_cuda_companion_plan, .launch = launch_companion},
    RK_CUDA_COMPANION_TABLE(X)
#undef X
#endif
};

const rk_cuda_kernel *rk_cuda_kernel_of(rk_opcode code) {
    return kernels[code].plan ? &kernels[code] : NULL;
}
