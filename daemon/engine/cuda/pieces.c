/* Running a job in pieces, because it is past a GPU's memory limit, to use idle GPUs, or to overlap
 * its kernels with its copies. Rows are independent, so each stream takes as many at a time as fit.
 * A row that does not fit by itself goes to long_row.c. */
#include "daemon/engine/cuda/pieces.h"

#include "daemon/engine/cuda/long_row.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* A job gets another stream or GPU for each so many bytes of arrays: some milliseconds of PCIe. */
#define SHARE_BYTES RK_MIB(128)
/* A job that could run whole does so if its pieces would spill more than this part of it. */
enum { SPILL_DIVISOR = 16 };
/* The most segments in one piece, since a piece's offsets are copied on the host. */
enum { MOST_SEGMENTS = 1 << 20 };

typedef struct pieces {
    rk_stream_group group;
    uint64_t piece_bytes; /* the most memory that a piece of whole rows may take */
    rk_long_row_plan long_rows;
    int64_t *offsets;        /* for segments: each member has room for one piece's */
    uint64_t next_row, step; /* under the group's lock */
} pieces;

static uint64_t bytes_for(const rk_stream_group *group, const rk_job *piece) {
    return rk_add(rk_cuda_lay_out_arrays(piece, (uint64_t[RK_MAX_ARRAYS]){0}),
                  rk_stream_group_scratch_bytes(group, piece->operation->code, &piece->args));
}

/* False if no row is left, or the next does not fit. */
static bool claim_rows(pieces *self, rk_job *piece) {
    const rk_job *job = self->group.job;
    const rankd_shape *shape = &job->args.any.shape;
    pthread_mutex_lock(&self->group.lock);
    uint64_t count = rk_min(self->step, shape->rows - self->next_row);
    for (count = shape->offsets ? rk_min(count, MOST_SEGMENTS) : count; count;
         count -= rk_ceil_div(count, 4)) {
        rk_job_take_rows(job, self->next_row, count, piece);
        if (bytes_for(&self->group, piece) <= self->piece_bytes)
            break;
    }
    self->next_row += count;
    self->step = 2 * count + 1;
    pthread_mutex_unlock(&self->group.lock);
    return count > 0;
}

static uint64_t offsets_of_a_piece(const rk_job *job) {
    return rk_min(job->args.any.shape.rows, MOST_SEGMENTS) + 1;
}

static void run_piece(const pieces *self, rk_group_member *member, rk_job *piece) {
    rk_copy_stream *stream = member->stream;
    rankd_shape *shape = &piece->args.any.shape;
    if (shape->offsets) {
        int64_t *shifted = self->offsets + (uint64_t)(member - self->group.members) *
                                               offsets_of_a_piece(self->group.job);
        for (uint64_t row = 0; row <= shape->rows; row++)
            shifted[row] = shape->offsets[row] - shape->offsets[0];
        shape->offsets = shifted;
    }
    rk_cuda_layout layout;
    if (rk_cuda_lay_out(member->state->gpu, piece, &layout))
        rk_copy_stream_run(stream, piece, &layout, member->memory);
    else
        stream->error = piece->error;
}

static void run_short_rows(void *context, rk_group_member *member) {
    pieces *self = context;
    for (rk_job piece; rk_copy_stream_may_go_on(member->stream) && claim_rows(self, &piece);)
        run_piece(self, member, &piece);
}

static void take_longest_row(const rk_job *job, rk_job *row) {
    const rankd_shape *shape = &job->args.any.shape;
    uint64_t at = 0;
    while (shape->offsets &&
           (uint64_t)(shape->offsets[at + 1] - shape->offsets[at]) < shape->longest)
        at++;
    rk_job_take_rows(job, at, 1, row);
}

static bool cuts_rows(const rk_job *job) {
    const rk_cuda_kernel *kernel = rk_cuda_kernel_of(job->operation->code);
    return kernel->cuts_rows && kernel->cuts_rows(&job->args);
}

/* Returns whether the longest row has to be cut. */
static bool size_pieces(pieces *self, const rk_job *longest, uint64_t whole_bytes) {
    const rk_stream_group *group = &self->group;
    uint64_t row_bytes = bytes_for(group, longest), share_bytes = whole_bytes / group->size;
    bool cuts = cuts_rows(longest) && row_bytes > rk_min(group->room_bytes, share_bytes);
    if (cuts)
        rk_long_row_plan_make(group, &self->long_rows);
    self->piece_bytes = rk_max(rk_min(group->room_bytes, share_bytes / RK_PIECES_EACH),
                               cuts ? self->long_rows.member_bytes : row_bytes);
    return cuts;
}

static void refuse_spill(rk_job *job, uint64_t bytes, uint64_t most) {
    job->refused_by = RK_SPILL_LIMIT;
    rk_error_set(&job->error, RANKD_TOO_LARGE,
                 "the job is too large for the GPU's working memory, and its pieces need %" PRIu64
                 " bytes on the host, past the spill-memory limit of %" PRIu64
                 "; send it in smaller parts",
                 bytes, most);
}

/* `long_row` is NULL if no row has to be cut. */
static void run_rows(pieces *self, rk_long_row *long_row) {
    rk_stream_group *group = &self->group;
    rk_job *job = group->job;
    uint64_t rows = job->args.any.shape.rows;
    job->route = !long_row ? "pieces" : group->spill ? "spilled-runs" : "runs";
    self->step = rows;
    while (rk_stream_group_run(group, run_short_rows, self) && self->next_row < rows) {
        rk_job row;
        rk_job_take_rows(job, self->next_row++, 1, &row);
        if (!long_row)
            rk_error_set(&job->error, RANKD_INTERNAL, "a row needs more memory than a longer one");
        if (!long_row || !rk_long_row_run(long_row, &row))
            return;
    }
}

/* Takes all its memory first, so that a job in place cannot run out of it half way. */
static void run_all(pieces *self, bool cuts) {
    rk_stream_group *group = &self->group;
    rk_job *job = group->job;
    if (!rk_stream_group_take_memory(group, self->piece_bytes, self->long_rows.spill_bytes))
        return;
    bool has_segments = job->args.any.shape.offsets;
    if (has_segments)
        self->offsets = calloc(group->size * offsets_of_a_piece(job), sizeof *self->offsets);
    rk_long_row *long_row = cuts ? rk_long_row_create(group, &self->long_rows) : NULL;
    if ((has_segments && !self->offsets) || (cuts && !long_row))
        rk_error_set(&job->error, RANKD_OUT_OF_MEMORY, "no host memory to list the job's pieces");
    else
        run_rows(self, long_row);
    rk_long_row_destroy(long_row);
    free(self->offsets);
}

/* How many GPUs the job could make good use of. */
static uint64_t count_shares(const rk_job *job, const rk_cuda_layout *layout, uint64_t room_bytes) {
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->extents[i].bytes && job->places[i] == RK_PLACE_DEVICE)
            return 1;
    uint64_t for_room = rk_ceil_div(rk_cuda_layout_bytes(layout), rk_max(room_bytes, 1));
    return rk_max(rk_max(for_room, layout->arrays_bytes / SHARE_BYTES), 1);
}

bool rk_run_in_pieces(rk_gpu_state *home, rk_copy_stream *own, rk_job *job,
                      const rk_cuda_layout *layout) {
    uint64_t whole_bytes = rk_cuda_layout_bytes(layout);
    uint64_t room_bytes = rk_gpu_state_room(home, whole_bytes);
    uint64_t shares = count_shares(job, layout, room_bytes);
    bool fits = whole_bytes <= room_bytes;
    if ((fits && shares == 1) || !job->args.any.shape.rows || !job->operation->ranks_rows)
        return false;

    rk_job longest;
    rk_cuda_layout of_longest;
    take_longest_row(job, &longest);
    bool keeps_rows_whole = !cuts_rows(job) && rk_cuda_lay_out(home->gpu, &longest, &of_longest);
    pieces self = {0};
    rk_stream_group_init(&self.group, job, home, own, (unsigned)rk_min(shares, home->set->count),
                         keeps_rows_whole ? rk_cuda_layout_bytes(&of_longest) : 0);
    bool cuts = size_pieces(&self, &longest, whole_bytes);
    uint64_t spill_bytes = self.long_rows.spill_bytes;
    uint64_t spill_room = rk_pool_most_for_a_job(&home->set->spill);
    bool has_room = self.piece_bytes <= self.group.room_bytes;
    unsigned workers = layout->kernel->overlaps_pcie ? self.group.size : self.group.gpu_count;
    bool is_worthwhile = has_room && workers > 1 &&
                         spill_bytes <= rk_min(spill_room, layout->arrays_bytes / SPILL_DIVISOR);
    if (!fits && !has_room)
        rk_pool_refuse(&home->pool, whole_bytes, job);
    else if (!fits && spill_bytes > spill_room)
        refuse_spill(job, spill_bytes, spill_room);
    else if (!fits || is_worthwhile)
        run_all(&self, cuts);
    rk_stream_group_fini(&self.group);
    return !fits || is_worthwhile;
}
