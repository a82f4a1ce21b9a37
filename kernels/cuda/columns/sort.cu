/* Sorting a table's rows: by the first word of their keys, and then each run of ties by the next.
 * The host queues a round of rounds.cuh at a time, since each is as large as the last one leaves
 * it.
 */
#include "kernels/cuda/columns/rounds.cuh"
#include "kernels/cuda/columns/sort.h"
#include "proto/base/error.h"

#include <cassert>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <utility>

namespace rk {

/* A round compares at least this many chunks of text, so a few long strings take few rounds. */
constexpr rk_u32 LEAST_CHUNKS = 1 << 20;
constexpr rk_u32 SURVEY_BLOCKS_EACH = 8; /* on a multiprocessor, for each field */

struct Tally {
    Round round;

    RK_DEVICE rk_u64 operator()(rk_u32 item) const {
        return round.tally(item);
    }
};

struct Settle {
    Round round;

    RK_DEVICE void operator()(rk_u32 item, rk_u64 total) const {
        round.settle(item, total);
    }
};

/* The sort of a round's items by their words. It moves their rows, and stays within each run. */
static rk_args sort_of(const Round &round, rk_u32 runs) {
    static int64_t planned; /* stands in for every array, while there is no scratch */
    const bool has_scratch = round.fields;
    void *words = has_scratch ? round.words : (void *)&planned;
    void *rows = has_scratch ? round.items.rows : (void *)&planned;
    rk_args args = {};
    args.sort.shape = {RANKD_LAYOUT_ROWS, 1, round.count, round.count, nullptr, round.count};
    if (runs > 1)
        args.sort.shape = {RANKD_LAYOUT_SEGMENTS,
                           runs,
                           round.count,
                           0,
                           has_scratch ? round.offsets : &planned,
                           round.count};
    args.sort.dtype = RANKD_U64;
    args.sort.index_type = RANKD_I32;
    args.sort.value_bytes = sizeof(rk_u32);
    args.sort.keys = args.sort.out_keys = words;
    args.sort.values = args.sort.out_values = rows;
    return args;
}

static Items take_items(Steps &steps, rk_u32 count) {
    return {steps.take<rk_u32>(count), steps.take<rk_u32>(count), steps.take<Run>(count / 2 + 1)};
}

/* Surveys the keys, and makes one run of all the rows. Says whether any key is text. */
static bool queue_start(Steps &steps, const rankd_sort_columns_args &args, Round &round) {
    const rk_u32 rows = args.shape.length, group_keys = args.group_keys;
    rk_fields listed;
    rk_fields_list(&listed, &args, 64);
    rk_fields *fields = steps.take<rk_fields>(1);
    rk_field_range *ranges = steps.take<rk_field_range>(listed.count);
    round = {steps.are_planned() ? fields : nullptr,
             take_items(steps, rows),
             take_items(steps, rows),
             steps.take<rk_u64>(rows),
             steps.take<int64_t>(rows / 2 + 2),
             rows,
             0,
             (rk_u32)(args.limit ? rk_min(args.limit, rows) : rows),
             column_of(args.out_indices, rankd_dtype_bytes(args.index_type)),
             args.out_offsets || args.out_count ? steps.take<rk_u8>(rows) : nullptr,
             steps.are_planned() ? (rk_u64 *)steps.reported->counts : nullptr};

    steps.clear(steps.outcome(), sizeof(rk_outcome));
    steps.clear(ranges, listed.count * sizeof *ranges);
    steps.run([&] {
        return cudaMemcpyAsync(fields, &listed, sizeof listed, cudaMemcpyHostToDevice,
                               steps.queue.stream);
    });
    const rk_u32 blocks =
        rk_min(rows / RK_THREADS + 1, SURVEY_BLOCKS_EACH * steps.gpu->multiprocessors);
    steps.launch(survey_fields, Queue::Grid{{blocks, listed.count}}, fields, rows, ranges,
                 steps.fault());
    steps.each(rows, [=] __device__(rk_u32 row) {
        round.items.rows[row] = row;
        round.items.run_of[row] = 0;
        if (round.begins_group)
            round.begins_group[row] = !row;
        if (!row) {
            rk_fields_narrow(fields, ranges, group_keys);
            round.items.runs[0] = {};
            round.offsets[0] = 0;
        }
    });
    bool has_text = false;
    for (unsigned i = 0; i < listed.count; i++)
        has_text |= listed.at[i].kind == RK_TEXT;
    return has_text;
}

static rankd_status queue_round(Steps &steps, const Round &round, rk_u32 runs, rankd_error *error) {
    steps.each((rk_u64)round.count * (round.window_bytes / CHUNK_BYTES),
               [=] __device__(rk_u64 task) { round.compare_text(task); });
    steps.each(round.count, [=] __device__(rk_u32 item) { round.pack(item); });

    const rk_args sort = sort_of(round, runs);
    rankd_plan plan;
    if (rankd_status status = rk_cuda_plan(steps.gpu, RK_OP_SORT, &sort, nullptr, &plan, error))
        return status;
    assert(!steps.are_planned() || steps.used_bytes + plan.scratch_bytes <= steps.scratch_bytes);
    char *scratch = steps.borrow(plan.scratch_bytes);
    if (steps.are_planned() && !steps.queue.error &&
        rk_cuda_launch(&plan, RK_OP_SORT, &sort, scratch, steps.queue.stream, error))
        return error->status;

    const auto tallies = read_by(Tally{round});
    const auto totals = write_by(Settle{round});
    RK_CUB(steps, DeviceScan::InclusiveSum, tallies, totals, (int)round.count);
    return RANKD_OK;
}

static void queue_groups(Steps &steps, const rankd_sort_columns_args &args,
                         const rk_u8 *begins_group) {
    const rk_u32 rows = args.shape.length;
    const Optional<int64_t> out_offsets = {args.out_offsets}, out_count = {args.out_count};
    rk_u64 *count = steps.counts();
    RK_CUB(steps, DeviceSelect::Flagged, thrust::counting_iterator<int64_t>(0), begins_group,
           write_by(out_offsets), count, (int)rows);
    steps.each(1U, [=] __device__(rk_u32) {
        out_count(0, *count);
        out_offsets((*count)++, rows);
    });
}

static rankd_status sort_rows(Steps &steps, const rankd_sort_columns_args &args,
                              rk_cuda_checkpoint checkpoint, rankd_error *error) {
    Round round;
    steps.take<rk_outcome>(1);
    const bool has_text = queue_start(steps, args, round);
    for (rk_u32 runs = 1; round.count;) {
        round.window_bytes = has_text ? rk_max(LEAST_CHUNKS / round.count, 1) * CHUNK_BYTES : 0;
        if (rankd_status status = queue_round(steps, round, runs, error))
            return status;
        if (!steps.are_planned()) { /* a later round needs the most with the most runs */
            if (rankd_status status = queue_round(steps, round, round.count / 2, error))
                return status;
            break;
        }
        steps.run([&] { return cudaStreamSynchronize(steps.queue.stream); });
        if (steps.queue.error)
            break;
        if (!checkpoint.may_go_on(checkpoint.context))
            return RANKD_CANCELLED;
        std::swap(round.items, round.next);
        round.count = *round.listed % ONE_RUN;
        runs = *round.listed / ONE_RUN;
    }
    if (args.out_offsets || args.out_count)
        queue_groups(steps, args, round.begins_group);
    steps.report();
    return steps.status(error);
}

} // namespace rk

rankd_status rk_cuda_sort_columns_plan(const rankd_gpu *gpu, rk_opcode, const rk_args *args,
                                       rankd_plan *plan, rankd_error *error) {
    rk::Steps steps = {gpu};
    const rankd_status status = rk::sort_rows(steps, args->sort_columns, {}, error);
    *plan = {steps.scratch_bytes, "words", false, {(uintptr_t)gpu}};
    return status;
}

rankd_status rk_cuda_sort_columns_launch(const rankd_plan *plan, const rk_args *args, char *scratch,
                                         rk_outcome *outcome, cudaStream_t stream,
                                         rk_cuda_checkpoint checkpoint, rankd_error *error) {
    rk::Steps steps = rk::Steps::of(*plan, scratch, outcome, stream);
    return rk::sort_rows(steps, args->sort_columns, checkpoint, error);
}
