/* The checks that are the same for every operation: struct sizes, alignment and overlap. */
#include "proto/ops/operation.h"

#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/shape.h"

#include <inttypes.h>
#include <string.h>

/* More than any address space holds, and small enough that sums of a few sizes cannot wrap. */
#define MAX_ARRAY_BYTES ((uint64_t)1 << 56)
/* No struct of ours will grow to this; a larger `size` is an uninitialised one. */
#define MAX_STRUCT_BYTES 4096

_Static_assert(RK_MAX_ARRAYS <= 8 * sizeof(rk_array_set), "a set has a bit for each array");

void *rk_args_get(const rk_operation *operation, const rk_args *args, size_t index) {
    void *pointer;
    memcpy(&pointer, (const char *)args + operation->arrays[index].field, sizeof pointer);
    return pointer;
}

void rk_args_set(const rk_operation *operation, rk_args *args, size_t index, const void *pointer) {
    memcpy((char *)args + operation->arrays[index].field, &pointer, sizeof pointer);
}

rankd_status rk_struct_load(void *ours, size_t our_bytes, size_t first_bytes, const void *theirs,
                            const char *name, rankd_error *error) {
    size_t their_bytes = *(const size_t *)theirs;
    if (their_bytes < first_bytes || their_bytes > MAX_STRUCT_BYTES)
        return rk_invalid(error, "the %s struct's size field is %zu; set it to the struct's sizeof",
                          name, their_bytes);
    for (size_t at = our_bytes; at < their_bytes; at++)
        if (((const char *)theirs)[at])
            return rk_fail(error, RANKD_UNSUPPORTED,
                           "the %s struct sets a field at byte %zu, which this library predates",
                           name, at);
    memset(ours, 0, our_bytes);
    memcpy(ours, theirs, rk_min(our_bytes, their_bytes));
    *(size_t *)ours = our_bytes;
    return RANKD_OK;
}

static rankd_status check_bounds(const rk_operation *operation, const rk_args *args, bool readable,
                                 rankd_error *error) {
    return operation->check_bounds ? operation->check_bounds(args, readable, error) : RANKD_OK;
}

static const int64_t *length_source(const rk_operation *operation, const rk_args *args,
                                    size_t index) {
    return operation->arrays[index].gives ? rk_args_get(operation, args, index) : NULL;
}

rankd_status rk_args_load(const rk_operation *operation, const void *given, rk_args *args,
                          rankd_error *error) {
    if (!given)
        return rk_invalid(error, "the %s arguments are NULL", operation->name);
    rankd_status status = rk_struct_load(args, operation->args_bytes, operation->first_args_bytes,
                                         given, operation->name, error);
    if (!status)
        status = operation->normalise(args, error);
    if (status)
        return status;

    rk_extent extents[RK_MAX_ARRAYS];
    operation->measure(args, extents);
    for (size_t i = 0; i < operation->array_count; i++) {
        if (length_source(operation, args, i) &&
            rk_shape_normalise_array(&args->any.shape, "length_from", error))
            return RANKD_INVALID_ARGUMENT;
        if (rk_args_get(operation, args, i) && extents[i].bytes > MAX_ARRAY_BYTES)
            return rk_fail(error, RANKD_TOO_LARGE, "%s would take more than 2^56 bytes",
                           operation->arrays[i].name);
    }
    /* Without offsets the longest row is known already, so the bounds can be checked now. */
    return args->any.shape.offsets ? RANKD_OK : check_bounds(operation, args, false, error);
}

static rankd_status read_lengths(const rk_operation *operation, rk_args *args, rankd_error *error) {
    for (size_t i = 0; i < operation->array_count; i++) {
        const int64_t *source = length_source(operation, args, i);
        if (!source)
            continue;
        uint64_t *length = (uint64_t *)((char *)args + operation->arrays[i].gives);
        if ((uint64_t)*source > *length)
            return rk_invalid(
                error, "%s holds %" PRId64 "; it must be from 0 to the given length of %" PRIu64,
                operation->arrays[i].name, *source, *length);
        *length = (uint64_t)*source;
        args->any.shape.stride = args->any.shape.longest = args->any.shape.length;
        rk_args_set(operation, args, i, NULL);
    }
    return RANKD_OK;
}

/* Whether the host checks the offsets. If not, the kernel does, or the operation takes none. */
static bool offsets_are_control(const rk_operation *operation) {
    for (size_t i = 0; i < operation->array_count; i++)
        if (operation->arrays[i].is_offsets)
            return operation->arrays[i].role == RK_CONTROL;
    return false;
}

rankd_status rk_args_inspect(const rk_operation *operation, rk_args *args, rankd_error *error) {
    if (read_lengths(operation, args, error) ||
        (args->any.shape.offsets && offsets_are_control(operation) &&
         rk_shape_inspect(&args->any.shape, error)))
        return RANKD_INVALID_ARGUMENT;
    return check_bounds(operation, args, true, error);
}

rankd_status rk_args_trust(const rk_operation *operation, rk_args *args, rankd_error *error) {
    rankd_shape *shape = &args->any.shape;
    for (size_t i = 0; i < operation->array_count; i++)
        if (length_source(operation, args, i))
            return rk_fail(error, RANKD_UNSUPPORTED,
                           "only the daemon reads length_from; give the length");
    if (!shape->longest || shape->longest > shape->length)
        shape->longest = shape->length;
    return check_bounds(operation, args, false, error);
}

static bool may_coincide(const rk_array *output, const rk_array *other) {
    return output->in_place_of && strcmp(output->in_place_of, other->name) == 0;
}

rankd_status rk_args_check_memory(const rk_operation *operation, const rk_args *args,
                                  rankd_error *error) {
    rk_extent extents[RK_MAX_ARRAYS];
    operation->measure(args, extents);
    return rk_args_check_extents(operation, args, extents, NULL, error);
}

rankd_status rk_args_check_extents(const rk_operation *operation, const rk_args *args,
                                   const rk_extent *extents, const rk_location *locations,
                                   rankd_error *error) {
    const rk_array *arrays = operation->arrays;
    rk_location at[RK_MAX_ARRAYS];

    /* A request gives few of its operation's arrays, so only those are compared. */
    size_t given[RK_MAX_ARRAYS], count = 0;
    for (size_t i = 0; i < operation->array_count; i++) {
        const void *pointer = rk_args_get(operation, args, i);
        if (!pointer || !extents[i].bytes)
            continue;
        given[count++] = i;
        at[i] = locations ? locations[i] : (rk_location){0, (uintptr_t)pointer};
        uint64_t alignment = rk_extent_alignment(extents[i]);
        if (at[i].address % alignment)
            return rk_invalid(
                error, "%s is misaligned: it starts %" PRIu64 " bytes past a multiple of %" PRIu64,
                arrays[i].name, at[i].address % alignment, alignment);
    }

    for (size_t first = 0; first < count; first++) {
        const size_t out = given[first];
        for (size_t second = 0; second < count && arrays[out].role == RK_OUTPUT; second++) {
            const size_t i = given[second];
            if (i == out || at[i].space != at[out].space ||
                at[i].address >= at[out].address + extents[out].bytes ||
                at[out].address >= at[i].address + extents[i].bytes)
                continue;
            if (!may_coincide(&arrays[out], &arrays[i]))
                return rk_invalid(error, "%s overlaps %s; give it memory of its own",
                                  arrays[out].name, arrays[i].name);
            if (at[i].address != at[out].address)
                return rk_invalid(error, "%s overlaps %s; to work in place, start both at one byte",
                                  arrays[out].name, arrays[i].name);
        }
    }
    return RANKD_OK;
}

bool rk_args_in_place(const rk_operation *operation, const rk_args *args,
                      const rk_location *locations) {
    for (size_t out = 0; out < operation->array_count; out++) {
        if (!operation->arrays[out].in_place_of || !rk_args_get(operation, args, out))
            continue;
        for (size_t i = 0; i < operation->array_count; i++)
            if (operation->arrays[i].role == RK_INPUT && rk_args_get(operation, args, i) &&
                locations[i].space == locations[out].space &&
                locations[i].address == locations[out].address)
                return true;
    }
    return false;
}
