/* What the client, the daemon and the kernels know of an operation: enough to check its arguments
 * and find its arrays, without knowing which operation it is. */
#ifndef RK_OPERATION_H
#define RK_OPERATION_H

#include <rankd_columns.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Generated from proto/operations.py. */
#define RK_OPERATION_TABLE(X)       \
    X(SORT, sort)                   \
    X(TOPK, topk)                   \
    X(SAMPLE, sample)               \
    X(VERIFY, verify)               \
    X(COPY, copy)                   \
    X(MERGE, merge)                 \
    X(SEARCH, search)               \
    X(GROUP, group)                 \
    X(SELECT, select)               \
    X(REDUCE, reduce)               \
    X(SCAN, scan)                   \
    X(HISTOGRAM, histogram)         \
    X(GATHER, gather)               \
    X(SORT_RECORDS, sort_records)   \
    X(TOPK_RECORDS, topk_records)   \
    X(SORT_COLUMNS, sort_columns)   \
    X(GATHER_COLUMN, gather_column) \
    X(REDUCE_COLUMN, reduce_column)
#define RK_OP_COUNT 18

enum { RK_MAX_ARRAYS = 43 };
/* End of what is generated. */

typedef enum rk_opcode {
#define RK_X(CODE, name) RK_OP_##CODE,
    RK_OPERATION_TABLE(RK_X)
#undef RK_X
} rk_opcode;

/* The arguments of any operation.
 *
 * Once loaded they are in normal form: every default but `out_dtype` is filled in, an array is one
 * row, `stride` is 0 for segments, `offsets` is NULL for rows, and `values` is given exactly if
 * `out_values` is. A sample's `top_n` and `kept_n` are at most the vocabulary, and those and
 * `asked.width` are 0 unless they have an output.
 * Once bounded, no length is still to be read, and `shape.longest` is also set, whatever the
 * layout. Kernels take bounded arguments.
 */
typedef union rk_args {
    struct {
        size_t size;
        rankd_shape shape;
    } any;
#define RK_X(CODE, name) rankd_##name##_args name;
    RK_OPERATION_TABLE(RK_X)
#undef RK_X
} rk_args;

/* A bit for each array of an operation. */
typedef uint64_t rk_array_set;

typedef enum rk_role {
    RK_INPUT,   /* any bytes are valid, so it may be read where it lies */
    RK_CONTROL, /* an input that steers memory accesses: the daemon copies it, then checks it */
    RK_OUTPUT,
} rk_role;

/* One pointer field of an operation's arguments. */
typedef struct rk_array {
    const char *name;
    size_t field; /* its offset in rk_args */
    rk_role role;
    unsigned counted_by; /* if not 0, this output ends at the outcome's counts[counted_by - 1] */
    const char *in_place_of; /* the input that this output may coincide with, or NULL */
    size_t gives;            /* the offset of the length that is read from it, or 0 */
    bool stays_on_host;      /* a control array that no kernel reads */
    bool is_offsets;         /* it is the shape's */
} rk_array;

/* The memory that an array occupies. */
typedef struct rk_extent {
    uint64_t bytes;      /* from its first element to its last */
    uint64_t row_bytes;  /* from one row's part to the next's; 0 if rows have no fixed parts */
    uint32_t item_bytes; /* of one element */
    bool like_keys;      /* laid out by the shape, so it may have gaps outside the rows */
    bool unaligned;      /* it may start at any byte */
    uint16_t sparseness; /* if above 1, a table of which only one byte in so many is read */
} rk_extent;

#define RK_COUNT_EXTENT ((rk_extent){.bytes = sizeof(int64_t), .item_bytes = sizeof(int64_t)})

static inline uint64_t rk_extent_alignment(rk_extent extent) {
    return extent.unaligned ? 1 : extent.item_bytes < 8 ? extent.item_bytes : 8;
}

enum { RK_PARTS = 3 };

/* What only a companion's kernel can know. A CPU's leaves it at the start of its scratch. */
typedef struct rk_outcome {
    uint64_t fault; /* 0, or the complement of the first position at which an input is wrong */
    uint64_t counts[RK_PARTS];
} rk_outcome;

static inline bool rk_test_is_given(const rankd_test *test) {
    return test->flags || test->comparison || test->bound;
}

static inline bool rk_topk_is_padded(const rankd_topk_args *topk) {
    return topk->starts || topk->lengths || topk->shifts || topk->pages.table;
}

static inline bool rk_part_is_wanted(const rankd_part *part) {
    return part->out_keys || part->out_indices || part->out_values || part->out_count;
}

/* An option that came after the first release. An older daemon would skip its field in silence, so
 * a client sends it only to a daemon whose greeting has this name. */
typedef struct rk_feature {
    const char *name, *release, *meaning;
} rk_feature;

/* An operation's file defines one of these. RK_<NAME>_DESCRIPTION, from rankd.tables.h, fills in
 * the members down to `features`. */
typedef struct rk_operation {
    rk_opcode code;
    const char *name;
    size_t args_bytes;
    size_t first_args_bytes; /* the struct's size in the first release that had it */
    const rk_array *arrays;
    size_t array_count;
    /* A bit for each of rk_features that these arguments need. May be NULL. */
    unsigned (*features)(const rk_args *args);

    /* Checks what needs no array's contents, and fills in defaults. Idempotent. */
    rankd_status (*normalise)(rk_args *args, rankd_error *error);
    /* Checks what depends on `shape.longest` and, if `readable`, on the control arrays. May be
     * NULL. */
    rankd_status (*check_bounds)(const rk_args *args, bool readable, rankd_error *error);
    /* Writes the extent that each array has if it is given. */
    void (*measure)(const rk_args *args, rk_extent *extents);
    /* As `features`, for what the values of array `index` need. May be NULL. */
    unsigned (*features_of_values)(const rk_args *args, size_t index);
    /* Whether the kernel may report a fault for these arguments. NULL if it never does. */
    bool (*can_fault)(const rk_args *args);
    /* Formats the error message for a fault that a kernel reported. */
    rankd_status (*explain)(const rk_args *args, uint64_t position, rankd_error *error);

    /* Traits: what the core and the engines need to know, so that they name no operation. */
    bool ranks_rows;      /* each row by itself, so that a job may be cut between any two rows */
    bool ranks_groups;    /* of rows, which only its kernel can tell apart, so a job is never cut */
    bool only_moves;      /* bytes between arrays, which is of no use to a client without regions */
    unsigned steps;       /* unless it ranks: its work on each element, where an addition is 1 */
    unsigned row_weight;  /* its fixed work on each row, where a sort's is 1. 0 counts as 1 */
    size_t entropy_field; /* the offset in rk_args of its source of fresh seeds, or 0 */
} rk_operation;

#define RK_X(CODE, name) extern const rk_operation rk_##name##_operation;
RK_OPERATION_TABLE(RK_X)
#undef RK_X

static inline bool rk_can_fault(const rk_operation *operation, const rk_args *args) {
    return operation->can_fault && operation->can_fault(args);
}

/* The field that an operation takes its randomness from, or NULL. Row r uses its value plus r. */
static inline uint64_t *rk_args_entropy(const rk_operation *operation, rk_args *args) {
    return operation->entropy_field ? (uint64_t *)((char *)args + operation->entropy_field) : NULL;
}

/* A struct's size in the release whose last member was `member`. */
#define RK_SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* Copies a struct that begins with its size, from a caller of any release, into ours. */
rankd_status rk_struct_load(void *ours, size_t our_bytes, size_t first_bytes, const void *theirs,
                            const char *name, rankd_error *error);

/* Copies a caller's arguments and brings them into normal form. Reads no array, and looks at a
 * pointer only to see whether it is NULL. */
rankd_status rk_args_load(const rk_operation *operation, const void *given, rk_args *args,
                          rankd_error *error);

/* Bounds loaded arguments by reading and checking their control arrays, which must be in host
 * memory that nobody else can write. */
rankd_status rk_args_inspect(const rk_operation *operation, rk_args *args, rankd_error *error);

/* Bounds loaded arguments by the caller's promise. Kernels clamp whatever breaks it. */
rankd_status rk_args_trust(const rk_operation *operation, rk_args *args, rankd_error *error);

/* Where an array lies: at `address` within `space`. Arrays in different spaces cannot overlap. */
typedef struct rk_location {
    uint64_t space;
    uint64_t address;
} rk_location;

/* Refuses a misaligned array, and any overlap with an output other than sorting in place. */
rankd_status rk_args_check_memory(const rk_operation *operation, const rk_args *args,
                                  rankd_error *error);

/* The same for arrays that have been measured. With `locations` NULL, they lie where the arguments
 * point. */
rankd_status rk_args_check_extents(const rk_operation *operation, const rk_args *args,
                                   const rk_extent *extents, const rk_location *locations,
                                   rankd_error *error);

/* Whether an output lies on an input, for arguments that have passed that check. */
bool rk_args_in_place(const rk_operation *operation, const rk_args *args,
                      const rk_location *locations);

/* The pointer field of array `index`. */
void *rk_args_get(const rk_operation *operation, const rk_args *args, size_t index);
void rk_args_set(const rk_operation *operation, rk_args *args, size_t index, const void *pointer);

#ifdef __cplusplus
}
#endif
#endif
