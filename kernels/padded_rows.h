/* Padded rows of a top-k: which keys of a row are ranked, and what its indices become. The arrays
 * may hold anything, so each number is read once and then checked. Compiles as C, as CUDA and under
 * NVRTC. */
#ifndef RK_PADDED_ROWS_H
#define RK_PADDED_ROWS_H

#include "proto/ops/key_order.h"

typedef struct rk_window {
    rk_u32 start, length;
} rk_window;

RK_SHARED rk_u32 rk_clamp_to(int given, rk_u32 most) {
    return given < 0 ? 0 : (rk_u32)given < most ? (rk_u32)given : most;
}

/* The keys that are ranked, in a row that is padded to `length`. Either array may be NULL. */
RK_SHARED rk_window rk_window_of(const int *starts, const int *lengths, rk_u64 row, rk_u32 length) {
    const int start = starts ? starts[row] : 0, given = lengths ? lengths[row] : (int)length;
    rk_window window = {rk_clamp_to(start, length), 0};
    window.length = rk_clamp_to(given, length - window.start);
    return window;
}

/* A top-k's `shifts` and `pages`. */
typedef struct rk_paging {
    const int *shifts, *table, *rows;
    rk_u64 width, stride, count;
    rk_u32 size_log2, narrow; /* whether the indices have 32 bits */
} rk_paging;

/* The paging of normalised rankd_topk_args. */
#define RK_PAGING_OF(topk)                                                            \
    {                                                                                 \
        (topk)->shifts, (topk)->pages.table, (topk)->pages.rows, (topk)->pages.width, \
            (topk)->pages.stride, (topk)->pages.count,                                \
            (rk_u32)((topk)->pages.table ? __builtin_ctzll((topk)->pages.size) : 0),  \
            (topk)->index_type == RANKD_I32                                           \
    }

RK_SHARED int rk_paging_is_given(const rk_paging *paging) {
    return paging->shifts || paging->table;
}

/* One row's part of it. */
typedef struct rk_row_pages {
    rk_u64 first, width; /* its entries in the table */
    int shift;
} rk_row_pages;

RK_SHARED rk_row_pages rk_row_pages_of(const rk_paging *paging, rk_u64 row) {
    const int shift = paging->shifts ? paging->shifts[row] : 0;
    const rk_u64 chosen = paging->rows ? (rk_u64)(long long)paging->rows[row] : row;
    const rk_row_pages pages = {chosen * paging->stride,
                                paging->rows && chosen >= paging->count ? 0 : paging->width, shift};
    return pages;
}

/* What is written in place of `index`. */
RK_SHARED long long rk_paged_index(const rk_paging *paging, rk_row_pages row, rk_u32 index) {
    long long result = (long long)index + row.shift;
    if (paging->table) {
        const rk_u64 page = (rk_u64)result >> paging->size_log2;
        const long long size = 1LL << paging->size_log2;
        if (result < 0 || page >= row.width)
            return -1;
        result = paging->table[row.first + page] * size + (result & (size - 1));
    }
    return result < 0 || (paging->narrow && result >> 31) ? -1 : result;
}

#endif
