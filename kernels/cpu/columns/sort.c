/* Sorting a table's rows: by the first word of their keys, and then each run of ties by the next.
 *
 * An item is a word above its row's number, so every step is stable. The whole team orders a large
 * run, and one thread orders a small one to its end while its rows are in cache. */
#include "kernels/cpu/columns/words.h"
#include "kernels/cpu/split.h"

enum {
    STRETCH = 1 << 14,        /* items in one task */
    MOST_SMALL_RUN = 1 << 17, /* with its spare, it fits a core's cache */
    /* Shared text is skipped in windows that double, so that a failed look costs little. */
    FIRST_WINDOW_BYTES = 64,
    LAST_WINDOW_BYTES = 1 << 16,
    SAMPLES = 1024,
    SAMPLE_MARGIN = 32,
};

/* Items that tie up to the cursor. */
typedef struct run {
    size_t first, count;
    rk_cursor cursor;
} run;

/* Runs that are put off. They do not overlap, which bounds their number. */
typedef struct pile {
    run *runs;
    atomic_size_t count;
    size_t above; /* it takes the runs of more items than this */
} pile;

typedef struct sorter {
    const rankd_sort_columns_args *args;
    const rk_team *team;
    rk_item_format format;
    rk_splitter splitter;
    rk_u64 *items, *spare;
    rk_u8 *begins_group; /* for each item, or NULL if no groups are wanted */
    size_t *places;      /* one for each stretch, and one more */
    size_t keep;         /* only the first so many items need their order */
    pile large;
    rk_fields fields;
    /* What the team is working on. */
    run current;
    rk_word word;
    uint64_t window_bytes;
    _Atomic uint64_t unshared_bytes;
    rk_u64 bound;
} sorter;

/* The end of the run that has items[at], among sorted items. */
static size_t end_of_run(const sorter *self, size_t at, size_t end) {
    const rk_u64 *items = self->items, item = items[at];
    size_t step = 1;
    for (; at + step < end && rk_items_tie(&self->fields, items[at + step], item); step *= 2)
        at += step;
    while (step /= 2)
        if (at + step < end && rk_items_tie(&self->fields, items[at + step], item))
            at += step;
    return at + 1;
}

/* Short runs would each wait for memory, so their rows are fetched many runs at a time. Returns how
 * far it has looked. */
static size_t prefetch_ties(const sorter *self, rk_cursor cursor, size_t at, size_t end) {
    const rk_u64 *items = self->items;
    rk_u64 tied[RK_WORD_BATCH];
    size_t count = 0;
    bool ties_before = false;
    for (end = rk_min(end, at + RK_WORD_BATCH); at < end; at++) {
        bool ties_after = at + 1 < end && rk_items_tie(&self->fields, items[at], items[at + 1]);
        tied[count] = items[at];
        count += ties_before | ties_after;
        ties_before = ties_after;
    }
    rk_fields_prefetch(&self->fields, cursor, tied, count);
    return end;
}

static bool is_in_text(const sorter *self, rk_cursor cursor) {
    return self->fields.at[cursor.field].kind == RK_TEXT;
}

static bool marks_groups(const sorter *self, const rk_word *word) {
    return self->begins_group && word->from.field < self->fields.group_count;
}

/* Whether the items, once they are sorted by this word, need no further look. */
static bool is_last(const sorter *self, const rk_word *word) {
    return word->to.field == self->fields.count && !marks_groups(self, word);
}

static void order_small_run(const sorter *self, run ties, rk_meter *meter);

/* Orders the runs among items that are sorted by `word`, except for those that the pile takes. */
static void order_runs(const sorter *self, const rk_word *word, size_t at, size_t end,
                       pile *put_off, rk_meter *meter) {
    const bool marks = marks_groups(self, word);
    size_t fetched = end - at < RK_WORD_BATCH / 8 ? end : at;
    for (size_t next; at < rk_min(end, self->keep) && !meter->is_stopped; at = next) {
        if (marks)
            self->begins_group[at] = 1;
        if ((next = end_of_run(self, at, end)) == at + 1)
            continue;
        run ties = {
            at, next - at,
            rk_word_next(&self->fields, word, rk_item_word(&self->fields, self->items[at]))};
        if (ties.cursor.field == self->fields.count)
            continue;
        if (at >= fetched)
            fetched = prefetch_ties(self, ties.cursor, at, end);
        if (ties.count > put_off->above)
            put_off->runs[put_off->count++] = ties;
        else
            order_small_run(self, ties, meter);
    }
}

/* It recurses only into runs of at most half the items, so long strings need no deep stack. */
static void order_small_run(const sorter *self, run ties, rk_meter *meter) {
    while (rk_meter_add(meter, ties.count)) {
        rk_u64 *items = self->items + ties.first;
        for (uint64_t window = FIRST_WINDOW_BYTES; is_in_text(self, ties.cursor);
             window = rk_min(2 * window, LAST_WINDOW_BYTES)) {
            uint64_t shared = rk_fields_shared_bytes(&self->fields, ties.cursor, items[0],
                                                     items + 1, ties.count - 1, window, meter);
            ties.cursor.depth += shared;
            if (shared < window)
                break;
        }
        rk_word word = rk_word_at(&self->fields, ties.cursor);
        rk_word_pack(&self->fields, &word, items, ties.count);
        self->format.steps->items->sort(items, self->spare + ties.first, ties.count);
        if (is_last(self, &word))
            return;
        pile largest = {&ties, 0, ties.count / 2};
        order_runs(self, &word, ties.first, ties.first + ties.count, &largest, meter);
        if (!largest.count)
            return;
    }
}

/* The steps that the team takes together, each task on one stretch of the current run. */

static size_t count_stretches(const sorter *self) {
    return rk_ceil_div(self->current.count, STRETCH);
}

static bool for_stretches(sorter *self, rk_task *task) {
    return rk_team_run(self->team, count_stretches(self), task, self);
}

typedef struct stretch {
    rk_u64 *items;
    size_t first, count;
} stretch;

static stretch stretch_at(const sorter *self, size_t index) {
    size_t first = self->current.first + index * STRETCH;
    return (stretch){self->items + first, first,
                     rk_min(STRETCH, self->current.count - index * STRETCH)};
}

/* Turns each stretch's tally into the sum of those before it, and returns the total. */
static size_t sum_places(sorter *self) {
    size_t total = 0;
    for (size_t index = 0; index < count_stretches(self); index++) {
        size_t tally = self->places[index];
        self->places[index] = total;
        total += tally;
    }
    return total;
}

static void compare_text(void *context, size_t index, unsigned seat) {
    (void)seat;
    sorter *self = context;
    stretch own = stretch_at(self, index);
    uint64_t shared = rk_fields_shared_bytes(
        &self->fields, self->current.cursor, self->items[self->current.first], own.items, own.count,
        self->window_bytes - self->unshared_bytes, &(rk_meter){.team = self->team});
    rk_raise(&self->unshared_bytes, self->window_bytes - shared);
}

static bool skip_shared_text(sorter *self) {
    self->window_bytes = FIRST_WINDOW_BYTES;
    for (self->unshared_bytes = 0; is_in_text(self, self->current.cursor) && !self->unshared_bytes;
         self->window_bytes = rk_min(2 * self->window_bytes, LAST_WINDOW_BYTES)) {
        if (!for_stretches(self, compare_text))
            return false;
        self->current.cursor.depth += self->window_bytes - self->unshared_bytes;
    }
    return true;
}

static void fill(void *context, void *items, size_t first, size_t count) {
    (void)first;
    const sorter *self = context;
    rk_word_pack(&self->fields, &self->word, items, count);
}

static void drain(void *context, void *items, size_t first, size_t count) {
    const sorter *self = context;
    rk_u64 *home = self->items + self->current.first + first;
    if (home != items)
        memcpy(home, items, count * sizeof *home);
}

static void pack_stretch(void *context, size_t index, unsigned seat) {
    (void)seat;
    stretch own = stretch_at(context, index);
    fill(context, own.items, 0, own.count);
}

static void count_candidates(void *context, size_t index, unsigned seat) {
    (void)seat;
    sorter *self = context;
    stretch own = stretch_at(self, index);
    size_t count = 0;
    for (size_t i = 0; i < own.count; i++)
        count += own.items[i] <= self->bound;
    self->places[index] = count;
}

static void copy_candidates(void *context, size_t index, unsigned seat) {
    (void)seat;
    const sorter *self = context;
    stretch own = stretch_at(self, index);
    rk_u64 *next = self->spare + self->current.first + self->places[index];
    for (size_t i = 0; i < own.count; i++)
        if (own.items[i] <= self->bound)
            *next++ = own.items[i];
}

static void bring_candidates_back(void *context, size_t index, unsigned seat) {
    (void)seat;
    const sorter *self = context;
    stretch own = stretch_at(self, index);
    memcpy(own.items, self->spare + own.first, own.count * sizeof *own.items);
}

/* For a top-k: drops the items whose words are past a bound, which a sample suggests. If that would
 * leave too few, it drops none. */
static bool drop_losers(sorter *self, size_t wanted) {
    run *ties = &self->current;
    rk_u64 samples[SAMPLES], spare[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++)
        samples[i] = self->items[ties->first + i * ties->count / SAMPLES];
    self->format.steps->items->sort(samples, spare, SAMPLES);
    self->bound = samples[wanted * SAMPLES / ties->count * 5 / 4 + SAMPLE_MARGIN] |
                  rk_item_row(&self->fields, UINT64_MAX);
    if (!for_stretches(self, count_candidates))
        return false;
    size_t candidates = sum_places(self);
    if (candidates < wanted || candidates == ties->count)
        return true;
    if (!for_stretches(self, copy_candidates))
        return false;
    ties->count = candidates;
    return for_stretches(self, bring_candidates_back);
}

static void order_runs_of_stretch(void *context, size_t index, unsigned seat) {
    (void)seat;
    sorter *self = context;
    order_runs(self, &self->word, self->places[index], self->places[index + 1], &self->large,
               &(rk_meter){.team = self->team});
}

static bool order_large_run(sorter *self) {
    const run *ties = &self->current;
    if (!skip_shared_text(self))
        return false;
    self->word = rk_word_at(&self->fields, ties->cursor);
    size_t wanted = self->keep - ties->first;
    bool selects = wanted <= ties->count / 2;
    if (selects && !(for_stretches(self, pack_stretch) && drop_losers(self, wanted)))
        return false;

    rk_splitter splitter = self->splitter;
    splitter.items = self->items + ties->first;
    splitter.spare = self->spare + ties->first;
    rk_split_order order = {ties->count, ties->count, true, selects ? NULL : fill, drain, self};
    if (!rk_splitter_run(&splitter, &order))
        return false;
    if (is_last(self, &self->word))
        return true;

    /* A task takes the runs that begin in its stretch. Those are found first, since ordering a run
     * rewrites its items. */
    size_t end = ties->first + ties->count;
    self->places[0] = ties->first;
    for (size_t index = 0; index < count_stretches(self); index++) {
        stretch own = stretch_at(self, index);
        size_t last = own.first + own.count - 1;
        self->places[index + 1] =
            self->places[index] > last ? self->places[index] : end_of_run(self, last, end);
    }
    return for_stretches(self, order_runs_of_stretch);
}

static void number_rows(void *context, size_t index, unsigned seat) {
    (void)seat;
    const sorter *self = context;
    stretch own = stretch_at(self, index);
    for (size_t i = 0; i < own.count; i++)
        own.items[i] = own.first + i;
    if (self->begins_group) {
        memset(self->begins_group + own.first, 0, own.count);
        self->begins_group[own.first] = !own.first;
    }
}

static bool order_rows(sorter *self) {
    const run all = self->current = (run){.count = self->args->shape.length};
    if (!for_stretches(self, number_rows))
        return false;
    if (all.count < 2 || !self->fields.count)
        return true;
    if (all.count > self->large.above)
        self->large.runs[self->large.count++] = all;
    else
        order_small_run(self, all, &(rk_meter){.team = self->team});
    while (self->large.count) {
        self->current = self->large.runs[--self->large.count];
        if (!order_large_run(self))
            return false;
    }
    return true;
}

static void write_indices(void *context, size_t index, unsigned seat) {
    (void)seat;
    sorter *self = context;
    stretch own = stretch_at(self, index);
    self->format.steps->items->emit_payload(
        &self->format, own.items, own.first, own.count,
        &(rk_row_arrays){.out_indices = self->args->out_indices});
    size_t groups = 0;
    for (size_t i = 0; i < own.count && self->begins_group; i++)
        groups += self->begins_group[own.first + i];
    self->places[index] = groups;
}

static void write_offsets(void *context, size_t index, unsigned seat) {
    (void)seat;
    const sorter *self = context;
    stretch own = stretch_at(self, index);
    int64_t *next = self->args->out_offsets + self->places[index];
    const rk_u8 *marks = self->begins_group, *end = marks + own.first + own.count;
    for (const rk_u8 *at = marks + own.first; (at = memchr(at, 1, (size_t)(end - at))); at++)
        *next++ = at - marks;
}

static bool write_outputs(sorter *self, rk_outcome *outcome) {
    const rankd_sort_columns_args *args = self->args;
    self->current = (run){.count = self->keep};
    if (!for_stretches(self, write_indices))
        return false;
    size_t groups = sum_places(self);
    outcome->counts[0] = groups + 1;
    rk_store(args->out_count, sizeof(int64_t), 0, groups);
    rk_store(args->out_offsets, sizeof(int64_t), groups, self->keep);
    return !args->out_offsets || for_stretches(self, write_offsets);
}

static void sorter_init(sorter *self, rk_isa isa, const rankd_sort_columns_args *args,
                        const rk_team *team, rk_scratch *scratch) {
    uint64_t rows = args->shape.length;
    *self = (sorter){.args = args,
                     .team = team,
                     .format = rk_item_format_make(isa, RANKD_U64, false, 0),
                     .keep = args->limit ? rk_min(args->limit, rows) : rows};
    self->format.index_bytes = (unsigned)rankd_dtype_bytes(args->index_type);
    self->format.position_mask = ((uint64_t)1 << rk_bit_length(rows)) - 1;
    self->large.above = rk_min(rk_max(rows / 2 / team->threads, 2 * STRETCH), MOST_SMALL_RUN);

    rk_scratch_take(scratch, 1, sizeof(rk_outcome));
    rk_splitter_init(&self->splitter, &self->format, team, rows, scratch);
    self->items = self->splitter.items;
    self->spare = self->splitter.spare;
    self->places = rk_scratch_take(scratch, rk_ceil_div(rows, STRETCH) + 1, sizeof(size_t));
    self->large.runs = rk_scratch_take(scratch, rows / self->large.above, sizeof(run));
    if (args->out_offsets || args->out_count)
        self->begins_group = rk_scratch_take(scratch, rows, 1);
}

static rankd_status plan_sort(const rk_args *args, rk_cpu_plan *plan, rankd_error *error) {
    (void)error;
    plan->route_index = 0;
    plan->cpu.threads = rk_threads_for(args->any.shape.length, STRETCH, plan->cpu.threads);
    sorter self;
    rk_scratch scratch = {0};
    sorter_init(&self, plan->cpu.isa, &args->sort_columns, &(rk_team){.threads = plan->cpu.threads},
                &scratch);
    plan->scratch_bytes = scratch.used_bytes;
    return RANKD_OK;
}

static bool run_sort(const rk_cpu_plan *plan, const rk_args *args, void *scratch,
                     const rk_team *team) {
    rk_outcome *outcome = memset(scratch, 0, sizeof *outcome);
    sorter self;
    sorter_init(&self, plan->cpu.isa, &args->sort_columns, team, &(rk_scratch){scratch, 0});
    if (!rk_fields_survey(&self.fields, self.args, team, outcome))
        return false;
    return outcome->fault || (order_rows(&self) && write_outputs(&self, outcome));
}

const rk_cpu_kernel rk_cpu_sort_columns_kernel = {(const char *const[]){"words", NULL}, plan_sort,
                                                  run_sort, NULL};
