/* What the companions' CPU kernels share: keys of any width as 64-bit words, and the outcome.
 *
 * Each reads an input that steers it once, since a client may be rewriting it. */
#ifndef RK_CPU_COMPANION_H
#define RK_CPU_COMPANION_H

#include "kernels/columns/column.h"
#include "kernels/cpu/kernel.h"
#include "kernels/folding.h"
#include "proto/base/size.h"
#include "proto/ops/key_type.h"

#include <stdatomic.h>
#include <string.h>

rk_companion rk_cpu_copy, rk_cpu_gather, rk_cpu_merge, rk_cpu_search, rk_cpu_select, rk_cpu_group,
    rk_cpu_reduce, rk_cpu_scan, rk_cpu_histogram;

/* Makes a kernel of one of those. They all have one route, and the outcome for their scratch. */
#define RK_CPU_COMPANION(function) \
    (&(const rk_cpu_kernel){rk_companion_routes, rk_companion_plan, rk_companion_run, function})
extern const char *const rk_companion_routes[];
rankd_status rk_companion_plan(const rk_args *args, rk_cpu_plan *plan, rankd_error *error);
bool rk_companion_run(const rk_cpu_plan *plan, const rk_args *args, void *scratch,
                      const rk_team *team);

/* For a loop on one thread, at its step `at`. A step may take up to a microsecond. */
static inline bool rk_gives_up(const rk_team *team, uint64_t at) {
    return at % 16384 == 0 && rk_team_stopped(team);
}

/* Shares [0, length) among the team, with a checkpoint before each stretch. `bytes_each` is about
 * how much memory one element touches, so that costly elements come in shorter stretches. */
typedef void rk_stretch_task(void *context, uint64_t begin, uint64_t end);
bool rk_team_stretches(const rk_team *team, uint64_t length, uint64_t bytes_each,
                       rk_stretch_task *task, void *context);

/* Raises a maximum that several threads share, such as an outcome's fault. */
static inline void rk_raise(_Atomic uint64_t *maximum, uint64_t value) {
    for (uint64_t seen = *maximum; seen < value;)
        if (atomic_compare_exchange_weak(maximum, &seen, value))
            break;
}

/* A loop that reads items from all over memory asks for each so many steps early. */
enum { RK_GATHER_AHEAD = 48 };

static inline void rk_prefetch_item(const void *items, uint64_t count, size_t bytes, uint64_t at) {
    if (at < count)
        __builtin_prefetch((const char *)items + at * bytes);
}

static inline uint64_t rk_load(const void *array, size_t bytes, uint64_t at) {
    return rk_rank_at((rk_key_order){0}, bytes, array, at);
}

/* Does nothing if the array is NULL. */
static inline void rk_store(void *array, size_t bytes, uint64_t at, uint64_t bits) {
    if (!array)
        return;
    if (bytes == 1)
        ((rk_u8 *)array)[at] = (rk_u8)bits;
    else if (bytes == 2)
        ((rk_u16 *)array)[at] = (rk_u16)bits;
    else if (bytes == 4)
        ((rk_u32 *)array)[at] = (rk_u32)bits;
    else
        ((rk_u64 *)array)[at] = bits;
}

/* Of an item of any size and alignment. Does nothing if `to` is NULL. */
static inline void rk_move(void *to, uint64_t to_at, const void *from, uint64_t from_at,
                           size_t bytes) {
    if (!to)
        return;
    char *target = (char *)to + to_at * bytes;
    const char *source = (const char *)from + from_at * bytes;
    if (bytes == 4) /* a known size is one instruction */
        memcpy(target, source, 4);
    else if (bytes == 8)
        memcpy(target, source, 8);
    else
        memcpy(target, source, bytes);
}

/* An array of keys, read into the top of 64 bits. There each is still a key, of a shifted order.
 * So the steps need not exist for every width. */
typedef struct rk_keys {
    const void *data;
    size_t bytes;
    rk_u32 shift;
    rk_key_order order;
} rk_keys;

static inline rk_keys rk_keys_of(const void *data, rankd_dtype dtype, bool reversed) {
    size_t bytes = rankd_dtype_bytes(dtype);
    rk_u32 shift = 64 - 8 * (rk_u32)bytes;
    rk_key_order own = rk_key_order_of(dtype, reversed);
    rk_u64 below = own.flip & 1 ? ((rk_u64)1 << shift) - 1 : 0;
    return (rk_keys){data, bytes, shift, {own.infinity << shift, own.flip << shift | below}};
}

static inline uint64_t rk_key_rank(const rk_keys *keys, uint64_t at) {
    return rk_rank64(keys->order, rk_load(keys->data, keys->bytes, at) << keys->shift);
}

static inline uint64_t rk_key_plain(const rk_keys *keys, uint64_t rank) {
    return rk_plain_key64(keys->order, rank) >> keys->shift;
}

/* Exact, but for integers past 2^53. */
double rk_key_value(const void *keys, rankd_dtype dtype, uint64_t at);

#endif
