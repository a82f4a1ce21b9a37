/* Sort and top-k of one row, by a party.
 *
 * The row is ranked a stretch at a time, which gives sorted *runs*. Then the output is made a piece
 * at a time: every run's share of the piece is gathered, in the runs' order, and sorted stably.
 * Neither step has an order among its pieces, so any member can take any. */
#ifndef RK_CUDA_LONG_ROW_H
#define RK_CUDA_LONG_ROW_H

#include "daemon/engine/cuda_party.h"

/* Merging copies a share of each run for each piece, so its cost grows as this squared. */
enum { RK_MOST_RUNS = 4096 };

typedef enum rk_column_id { RK_KEYS, RK_INDICES, RK_VALUES, RK_COLUMNS } rk_column_id;

/* Serves any row of a job up to the length that it was made for. */
typedef struct rk_long_row_plan {
    uint32_t bytes[RK_COLUMNS]; /* of an element; 0 for a column that no output needs */
    uint64_t run_keys;          /* of the row, that make one run */
    uint64_t run_length;        /* at most; also of a piece */
    /* The runs are kept in the members' memory, or else in the spill. From there the host can read
     * every key, and otherwise it has one in every `spacing`. */
    uint64_t runs_each, spacing;
    /* Offsets into a member's memory, and for `kept_at` perhaps into the spill. */
    uint64_t in_at[RK_COLUMNS], out_at[RK_COLUMNS], kept_at[RK_COLUMNS], scratch_at;
    uint64_t scratch_bytes, member_bytes, spill_bytes;
} rk_long_row_plan;

static inline bool rk_can_cut_rows(const rk_job *job) {
    return job->operation->code == RK_OP_SORT || job->operation->code == RK_OP_TOPK;
}

/* cuda_long_row_plan.c */

/* Plans for the job's longest row. If the party has too little room, `member_bytes` shows that. */
void rk_long_row_plan_make(const rk_party *party, rk_long_row_plan *plan);

/* The arguments that rank `length` keys into a run of `run_length`, and that sort `length` gathered
 * keys along with column `carried`. Both go from the columns `in` to the columns `out`. */
rk_args rk_run_args(const rk_job *job, uint64_t length, uint64_t run_length, char *const *in,
                    char *const *out);
rk_args rk_merge_args(const rk_job *job, const rk_long_row_plan *plan, rk_column_id carried,
                      uint64_t length, char *const *in, char *const *out);

/* cuda_long_row.c */

/* `row` is one row of the party's job. The party holds the plan's memory. */
bool rk_long_row_run(rk_party *party, const rk_long_row_plan *plan, const rk_job *row);

#endif
