/* Finding and timing each peer's fastest way through a case. */
#include "tests/bench/cuda/contest.h"

#include "proto/base/size.h"
#include "tests/bench/cuda/buffer.h"
#include "tests/bench/cuda/peer.h"
#include "tests/bench/cuda/sample/contest.h"
#include "tests/support/bench.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WAYS = 64 };

static const peer_way *ways[MOST_WAYS];
static size_t way_count;

typedef struct entrant {
    const peer_way *way;
    trial run; /* with the outputs as this way lays them out */
    void *scratch;
    size_t scratch_bytes;
    double rough_us;
} entrant;

void load_peers(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        errx(EXIT_FAILURE, "%s", dlerror());
    const sample_way *(*samplers)(void) = dlsym(library, "sample_ways");
    if (samplers) {
        add_sample_peers(samplers());
        return;
    }
    const peer_way *(*list)(void) = dlsym(library, "peer_ways");
    if (!list)
        errx(EXIT_FAILURE, "%s", dlerror());
    for (const peer_way *way = list(); way->call; way++) {
        if (way_count == MOST_WAYS)
            errx(EXIT_FAILURE, "%s: the peers have more than %d ways", path, MOST_WAYS);
        ways[way_count++] = way;
    }
}

static bool is_wanted(const bench_case *of, peer_task task) {
    if (task == PEER_SORT)
        return of->table == TABLE_SORT;
    if (task == PEER_INDICES || task == PEER_SORTED_ATTENTION)
        return of->table == TABLE_ATTENTION && of->shape.unsorted == (task == PEER_INDICES);
    if (task == PEER_SORTED_TOPK)
        return of->table == TABLE_TOPK && !of->shape.unsorted;
    return of->table == TABLE_TOPK && (of->shape.unsorted || of->shape.k <= SMALL_K);
}

static peer_job job_of(const trial *run, size_t set) {
    const bench_shape *shape = &run->of->shape;
    return (peer_job){
        .dtype = shape->dtype,
        .rows = (int)shape->rows,
        .longest = (int)run->rows.longest,
        .count = (int)run->rows.count,
        .offsets = run->device_offsets,
        .ragged = shape->shortest != 0,
        .lengths = run->device_lengths,
        .padded = shape->padded,
        .k = (int)shape->k,
        .width = (int)run->outputs[OUT_INDICES].width,
        .keys = in_set(run, run->keys, set),
        .places = in_set(run, run->places, set),
        .out_keys = in_set(run, run->outputs[OUT_KEYS], set),
        .out_places = in_set(run, run->outputs[OUT_INDICES], set),
    };
}

static void call_peer(const void *context, size_t set, cudaStream_t stream) {
    const entrant *self = context;
    peer_job job = job_of(&self->run, set);
    size_t bytes = self->scratch_bytes;
    require_cuda(self->way->call(&job, self->scratch, &bytes, stream), self->way->route);
}

static timed_work work_of(entrant *self) {
    self->scratch = filled_scratch(self->scratch_bytes, 0);
    return (timed_work){call_peer, self, self->run.rows.sets, self->way->waits,
                        self->run.of->table != TABLE_SORT};
}

static bool judge(const trial *run, const void *context, const row_answer *row, rankd_error *why) {
    peer_task task = ((const entrant *)context)->way->task;
    if (task == PEER_SORT)
        return judge_sort_row(run, row, why);
    bool sorted = task == PEER_SORTED_TOPK || task == PEER_SORTED_ATTENTION;
    return judge_topk_row(run, row, sorted ? RANKD_ORDERING_SORTED : RANKD_ORDERING_UNSORTED, why);
}

static void leave_out(const entrant *self, const char *reason) {
    warnx("left out %s (%s) on %s; %s: %s", self->way->subject, self->way->route,
          self->run.of->name, self->run.of->data, reason);
}

static bool enter(entrant *self) {
    for (int i = 0; self->way->rounds_width && i < OUTPUTS; i++)
        self->run.outputs[i].width = rk_round_up(self->run.outputs[i].width, PEER_WIDTH_MULTIPLE);
    peer_job job = job_of(&self->run, 0);
    cudaError_t result = self->way->call(&job, NULL, &self->scratch_bytes, NULL);
    if (!result) {
        size_t bytes = self->scratch_bytes;
        result = self->way->call(&job, filled_scratch(bytes, 0), &bytes, NULL);
    }
    if (result) {
        if (result != cudaErrorNotSupported)
            leave_out(self, cudaGetErrorString(result));
        return false;
    }
    timed_work work = work_of(self);
    self->rough_us = rough_time_us(&work);
    return true;
}

static int by_subject_then_time(const void *left, const void *right) {
    const entrant *a = left, *b = right;
    int order = strcmp(a->way->subject, b->way->subject);
    return order ? order : (a->rough_us > b->rough_us) - (a->rough_us < b->rough_us);
}

void measure_peers(const trial *ours) {
    const bench_case *of = ours->of;
    trial run = *ours;
    if (run.outputs[OUT_INDICES].data)
        run.outputs[OUT_INDICES].item_bytes = sizeof(int32_t);
    entrant entrants[MOST_WAYS];
    size_t count = 0;
    for (size_t i = 0; i < way_count; i++) {
        entrants[count] = (entrant){ways[i], .run = run};
        count += is_wanted(of, ways[i]->task) && enter(&entrants[count]);
    }
    qsort(entrants, count, sizeof *entrants, by_subject_then_time);

    /* The peers order NaNs differently from the contract, so their answers cannot be judged. */
    bool has_nans = of->kind == KEYGEN_RANDOM_BITS || of->kind == KEYGEN_SPECIALS;
    const char *recorded = "";
    for (entrant *next = entrants; next < entrants + count; next++) {
        if (strcmp(next->way->subject, recorded) == 0)
            continue;
        /* An answer that was right for one task may be wrong for the next. */
        next->run.right_digest = next->way->task == PEER_SORT ? ours->right_digest : 0;
        timed_work work = work_of(next);
        rankd_error why;
        if (!has_nans && !trial_check(&next->run, &work, judge, &why)) {
            leave_out(next, why.message);
            continue;
        }
        recorded = next->way->subject;
        bench_record(table_names[of->table], of->name, of->data, recorded, next->way->route,
                     time_us(&work));
    }
}
