/* The top-k operation: what makes its arguments valid, and how large its arrays are. */
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/keys.h"
#include "proto/ops/shape.h"

#include <inttypes.h>
#include <rankd.tables.h>

enum { LARGEST_PAGE = 1 << 30 };

typedef struct requirement {
    const char *name;
    const char *values[4];
} requirement;

static const requirement determinism = {"determinism", RK_DETERMINISM_NAMES};
static const requirement tie_break = {"tie_break", RK_TIE_BREAK_NAMES};
static const requirement ordering = {"ordering", RK_ORDERING_NAMES};

static const char *spelling(const requirement *known, unsigned value) {
    return value ? known->values[value] : "not given";
}

static rankd_status check_known(const requirement *known, unsigned value, rankd_error *error) {
    if (value < RK_COUNT(known->values))
        return RANKD_OK;
    return rk_invalid(error, "%s is %d, which is not %s (1), %s (2) or %s (3)", known->name,
                      (int)value, known->values[1], known->values[2], known->values[3]);
}

static rankd_status normalise_requirements(rankd_topk_args *topk, rankd_error *error) {
    if (check_known(&determinism, topk->determinism, error) ||
        check_known(&tie_break, topk->tie_break, error) ||
        check_known(&ordering, topk->ordering, error))
        return RANKD_INVALID_ARGUMENT;
    if (!topk->ordering)
        topk->ordering = RANKD_ORDERING_STABLE_SORTED;
    if (!topk->determinism && !topk->tie_break) {
        topk->determinism = RANKD_DETERMINISM_GPU_TO_GPU;
        topk->tie_break = RANKD_TIE_BREAK_PREFER_SMALLER_INDEX;
    }
    if (topk->determinism && topk->tie_break &&
        (topk->determinism == RANKD_DETERMINISM_GPU_TO_GPU ||
         topk->tie_break == RANKD_TIE_BREAK_UNSPECIFIED))
        return RANKD_OK;
    return rk_invalid(error,
                      "determinism is %s and tie_break is %s; give neither, or gpu_to_gpu with "
                      "prefer_smaller_index, prefer_larger_index or unspecified, or run_to_run or "
                      "not_guaranteed with unspecified",
                      spelling(&determinism, topk->determinism),
                      spelling(&tie_break, topk->tie_break));
}

static rankd_status normalise_pages(rankd_pages *pages, rankd_error *error) {
    if (!pages->table && (pages->width || pages->stride || pages->size || pages->rows))
        return rk_invalid(error, "pages are described, but pages.table is missing");
    if (pages->table && !pages->size)
        pages->size = 1;
    if (pages->size & (pages->size - 1) || pages->size > LARGEST_PAGE)
        return rk_invalid(error, "pages.size is %" PRIu64 "; it must be a power of two up to 2^30",
                          pages->size);
    if (pages->stride && pages->stride < pages->width)
        return rk_invalid(error, "pages.stride is %" PRIu64 ", less than pages.width of %" PRIu64,
                          pages->stride, pages->width);
    if (pages->count && !pages->rows)
        return rk_invalid(error, "pages.count is %" PRIu64 ", but pages.rows is missing",
                          pages->count);
    return RANKD_OK;
}

static rankd_status normalise_padding(rankd_topk_args *topk, rankd_error *error) {
    if (normalise_pages(&topk->pages, error))
        return RANKD_INVALID_ARGUMENT;
    if (!rk_topk_is_padded(topk))
        return RANKD_OK;
    if (topk->shape.offsets)
        return rk_invalid(error, "starts, lengths, shifts and pages are for rows, not segments");
    if (topk->shape.length > INT32_MAX)
        return rk_invalid(error,
                          "rows have %" PRIu64 " keys; with starts, lengths, shifts or pages, "
                          "they must have fewer than 2^31",
                          topk->shape.length);
    return RANKD_OK;
}

static rankd_status normalise(rk_args *args, rankd_error *error) {
    rankd_topk_args *topk = &args->topk;
    rankd_status status =
        rk_keys_normalise(&topk->shape, topk->dtype, topk->keys, &topk->index_type, error);
    if (!status)
        status = rk_values_check(topk->values, topk->out_values, topk->value_bytes, error);
    if (!status)
        status = normalise_requirements(topk, error);
    if (!status)
        status = normalise_padding(topk, error);
    if (status)
        return status;
    if (topk->row_k && topk->k)
        return rk_invalid(error, "both k and row_k are given; with row_k, set width and leave k 0");
    if (!topk->width)
        topk->width = topk->k;
    if (!topk->out_keys && !topk->out_indices && !topk->out_values && !topk->out_counts &&
        topk->width && topk->shape.rows)
        return rk_invalid(error, "no output is given; ask for out_keys, out_indices or out_values");
    return RANKD_OK;
}

static rankd_status check_row_k(const rankd_topk_args *topk, rankd_error *error) {
    const int64_t *offsets = topk->shape.offsets;
    for (uint64_t row = 0; row < topk->shape.rows; row++) {
        int64_t k = topk->row_k[row];
        uint64_t length =
            offsets ? (uint64_t)(offsets[row + 1] - offsets[row]) : topk->shape.length;
        if (k < 0)
            return rk_invalid(error, "row_k[%" PRIu64 "] is %" PRId64 "; it must not be negative",
                              row, k);
        if (rk_min((uint64_t)k, length) > topk->width)
            return rk_invalid(
                error, "row_k[%" PRIu64 "] is %" PRId64 " but the output's width is %" PRIu64, row,
                k, topk->width);
    }
    return RANKD_OK;
}

static rankd_status check_bounds(const rk_args *args, bool readable, rankd_error *error) {
    const rankd_topk_args *topk = &args->topk;
    if (rk_min(topk->k, topk->shape.longest) > topk->width)
        return rk_invalid(error, "k is %" PRIu64 " but the output's width is %" PRIu64, topk->k,
                          topk->width);
    if (readable && topk->row_k && check_row_k(topk, error))
        return RANKD_INVALID_ARGUMENT;
    return rk_indices_check(&topk->shape, topk->out_indices, topk->index_type, error);
}

/* A table that is reached through `rows` cannot be cut along with the keys. */
static rk_extent table_extent(const rankd_pages *pages, uint64_t rows) {
    const uint64_t count = pages->rows ? pages->count : rows;
    const uint64_t entries =
        count && pages->width ? rk_add(rk_mul(count - 1, pages->stride), pages->width) : 0;
    return (rk_extent){rk_mul(entries, sizeof(int32_t)),
                       pages->rows ? 0 : rk_mul(pages->stride, sizeof(int32_t)),
                       .item_bytes = sizeof(int32_t)};
}

static void measure(const rk_args *args, rk_extent *extents) {
    const rankd_topk_args *topk = &args->topk;
    const rankd_shape *shape = &topk->shape;
    extents[RK_TOPK_LENGTH_FROM] = RK_COUNT_EXTENT;
    extents[RK_TOPK_OFFSETS] = rk_shape_offsets_extent(shape);
    extents[RK_TOPK_ROW_K] = extents[RK_TOPK_OUT_COUNTS] =
        rk_shape_packed_extent(shape, 1, sizeof(int64_t));
    extents[RK_TOPK_STARTS] = extents[RK_TOPK_LENGTHS] = extents[RK_TOPK_SHIFTS] =
        extents[RK_TOPK_PAGES_ROWS] = rk_shape_packed_extent(shape, 1, sizeof(int32_t));
    extents[RK_TOPK_PAGES] = table_extent(&topk->pages, shape->rows);
    extents[RK_TOPK_KEYS] = rk_shape_extent(shape, rankd_dtype_bytes(topk->dtype));
    extents[RK_TOPK_VALUES] = rk_shape_extent(shape, topk->value_bytes);
    extents[RK_TOPK_OUT_KEYS] =
        rk_shape_packed_extent(shape, topk->width, rankd_dtype_bytes(topk->dtype));
    extents[RK_TOPK_OUT_INDICES] =
        rk_shape_packed_extent(shape, topk->width, rankd_dtype_bytes(topk->index_type));
    extents[RK_TOPK_OUT_VALUES] = rk_shape_packed_extent(shape, topk->width, topk->value_bytes);
}

const rk_operation rk_topk_operation = {
    .normalise = normalise,
    .check_bounds = check_bounds,
    .measure = measure,
    .ranks_rows = true,
    RK_TOPK_DESCRIPTION,
};
