/* Gathering a column's rows. Strings are first found and measured, and then their bytes are shared
 * evenly among the warps, however long or short each string is. */
#include "kernels/cuda/columns/columns.cuh"

#include <cub/device/device_scan.cuh>

namespace rk {

constexpr rk_u32 STRETCH_BYTES = 1024; /* of the result, for one warp */

/* The rows that a gather names. */
struct Picks {
    const void *indices;
    rankd_dtype index_type;
    rk_u64 rows;
    rk_u64 *fault;

    /* False, with a fault, if the index is outside the column. */
    RK_DEVICE bool find(rk_u32 at, rk_u64 &row) const {
        row = rk_index_at(indices, index_type, at);
        if (row >= rows)
            note_fault(fault, at);
        return row < rows;
    }
};

/* `bits` is NULL for ones. */
static void queue_bits(Steps &steps, Picks picks, rk_u32 length, rankd_column column,
                       const void *bits, void *out) {
    steps.each((rk_u32)(out ? rk_ceil_div(length, 8) : 0), [=] __device__(rk_u32 byte) {
        rk_u32 gathered = 0;
        each_of<8>(length - 8 * byte, [&](rk_u32 i) {
            rk_u64 row;
            if (picks.find(8 * byte + i, row))
                gathered |= (!bits || rk_column_bit(&column, bits, row)) << i;
        });
        ((rk_u8 *)out)[byte] = gathered;
    });
}

struct SaturatingSum {
    RK_DEVICE rk_u64 operator()(rk_u64 a, rk_u64 b) const {
        return a + b < a ? UINT64_MAX : a + b;
    }
};

/* String i goes from sources[i] to starts[i]. Both lie in the scratch, so the copy reads no offset
 * that may have changed since it was checked. */
static __global__ __launch_bounds__(RK_THREADS) void copy_texts(const rk_u64 *sources,
                                                                const rk_u64 *starts, rk_u32 length,
                                                                const char *values, char *out,
                                                                const rk_u64 *fault) {
    const rk_u64 total = *fault ? 0 : starts[length], warps = (rk_u64)gridDim.x * RK_WARPS;
    for (rk_u64 begin = ((rk_u64)blockIdx.x * RK_WARPS + warp()) * STRETCH_BYTES; begin < total;
         begin += warps * STRETCH_BYTES) {
        const rk_u64 end = lesser(begin + STRETCH_BYTES, total);
        const rk_u32 own = last_begun(starts, 0, length - 1, lane() ? end - 1 : begin);
        const rk_u32 first = __shfl_sync(ALL_LANES, own, 0), last = __shfl_sync(ALL_LANES, own, 1);
#pragma unroll 4
        for (rk_u64 at = begin + lane(); at < end; at += RK_WARP) {
            const rk_u32 text = last_begun(starts, first, last, at);
            out[at] = values[sources[text] + at - starts[text]];
        }
    }
}

static void queue_texts(Steps &steps, Picks picks, const rankd_gather_column_args &args) {
    const rk_u32 length = args.shape.length, offset_bytes = rk_column_offset_bytes(&args.column);
    const rankd_column column = args.column;
    rk_u64 *sources = steps.take<rk_u64>(length), *starts = steps.take<rk_u64>(length + 1);
    steps.each(length + 1, [=] __device__(rk_u32 at) {
        rk_text text = {};
        rk_u64 row;
        if (at < length && picks.find(at, row) && !rk_column_text(&column, row, &text))
            note_fault(picks.fault, RK_FAULT_OFFSETS * RK_FAULT_KIND + row);
        if (at < length)
            sources[at] = text.start;
        starts[at] = text.bytes;
    });
    RK_CUB(steps, DeviceScan::ExclusiveScan, starts, starts, SaturatingSum{}, 0ULL,
           (int)length + 1);

    void *out_offsets = args.out_offsets;
    const rk_u64 most_offset = offset_bytes == sizeof(int32_t) ? INT32_MAX : INT64_MAX;
    const rk_u64 room = args.out_values ? args.out_values_bytes : UINT64_MAX;
    rk_u64 *count = steps.counts();
    steps.each(length + 1, [=] __device__(rk_u32 at) {
        const rk_u64 start = starts[at];
        if (out_offsets && offset_bytes == sizeof(int32_t))
            ((rk_u32 *)out_offsets)[at] = start;
        else if (out_offsets)
            ((rk_u64 *)out_offsets)[at] = start;
        if (at < length)
            return;
        *count = start;
        if (out_offsets && start > most_offset)
            note_fault(picks.fault, RK_FAULT_RESULT * RK_FAULT_KIND + 1);
        else if (start > room)
            note_fault(picks.fault, RK_FAULT_RESULT * RK_FAULT_KIND);
    });
    if (args.out_values && room)
        steps.launch(copy_texts, Queue::Grid{blocks_for(room, RK_WARPS * STRETCH_BYTES)}, sources,
                     starts, length, (const char *)column.values, (char *)args.out_values,
                     picks.fault);
}

void queue_gather_column(Steps &steps, const rankd_gather_column_args &args) {
    const rankd_column &column = args.column;
    const rk_u32 length = args.shape.length;
    const Picks picks = {args.indices, args.index_type, args.other_length, steps.fault()};
    steps.clear(steps.outcome(), sizeof(rk_outcome));
    if (rk_column_has_offsets(&column)) {
        queue_texts(steps, picks, args);
    } else {
        rankd_gather_args items = {};
        items.shape = args.shape;
        items.other_length = args.other_length;
        items.index_type = args.index_type;
        items.item_bytes = column.item_bytes;
        items.indices = args.indices;
        items.items = column.values;
        items.out_items = args.out_values;
        if (!column.item_bytes)
            queue_bits(steps, picks, length, column, column.values, args.out_values);
        else if (args.out_values)
            queue_items(steps, items);
        const rk_u64 elements = column.item_bytes ? length : rk_ceil_div(length, 8);
        steps.each(1U, [=, count = steps.counts()] __device__(rk_u32) { *count = elements; });
    }
    queue_bits(steps, picks, length, column, column.validity, args.out_validity);
    steps.report();
}

} // namespace rk
