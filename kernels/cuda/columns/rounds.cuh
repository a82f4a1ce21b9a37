/* The steps of one round of sorting a table's rows.
 *
 * A round has a list of items: the rows whose order is still open, in runs that tie so far. It
 * packs each item's next word, sorts every run by those, and lists the rows that still tie. */
#ifndef RK_CUDA_ROUNDS_CUH
#define RK_CUDA_ROUNDS_CUH

#include "kernels/cuda/columns/words.cuh"

namespace rk {

/* One thread compares so many bytes of an item's text with those of its run's first item. */
constexpr rk_u32 CHUNK_BYTES = 64;

struct Run {
    rk_u64 depth : 56, field : 8; /* its cursor */
    rk_u32 shift;                 /* item i belongs at i + shift among all the rows */
    rk_u32 unshared_bytes;        /* of the round's window, which begins at the cursor */
};

struct Items {
    rk_u32 *rows, *run_of;
    Run *runs;
};

/* What the scan that lists the next round's items adds up. */
constexpr rk_u64 ONE_ITEM = 1, ONE_RUN = 1ULL << 32;

struct Round {
    const rk_fields *fields;
    Items items, next;
    rk_u64 *words;
    int64_t
        *offsets; /* of the runs among the items; the last step writes those of the next round */
    rk_u32 count; /* of the items */
    rk_u32 window_bytes; /* the most text that a run skips because all its items share it */
    rk_u32 keep;         /* only the first so many rows need their order */
    Column out_indices;
    rk_u8 *begins_group; /* for each sorted row, or NULL */
    rk_u64 *listed;      /* the scan's total, in pinned memory */

    RK_DEVICE bool is_in_text(const Run &run) const {
        return run.field < fields->count && fields->at[run.field].kind == RK_TEXT;
    }

    /* `task` is one chunk of one item's window. */
    RK_DEVICE void compare_text(rk_u64 task) const {
        const rk_u32 chunks = window_bytes / CHUNK_BYTES, item = task / chunks;
        const rk_u32 begin = task % chunks * CHUNK_BYTES, number = items.run_of[item];
        Run &run = items.runs[number];
        if (!is_in_text(run))
            return;
        const rk_u32 bound = window_bytes - *(volatile rk_u32 *)&run.unshared_bytes;
        if (bound <= begin)
            return;
        const rankd_column &column = fields->at[run.field].column;
        const rk_text own = rk_column_text_past(&column, items.rows[item], run.depth);
        const rk_text first = rk_column_text_past(&column, items.rows[offsets[number]], run.depth);
        const char *values = (const char *)column.values;
        const rk_u32 end = lesser<rk_u64>(lesser(own.bytes, first.bytes), begin + CHUNK_BYTES);
        rk_u32 at = begin;
        while (at < end && values[own.start + at] == values[first.start + at])
            at++;
        if (at < begin + CHUNK_BYTES)
            raise(&run.unshared_bytes, window_bytes - at);
    }

    RK_DEVICE rk_word word_of(const Run &run) const {
        const rk_u32 skipped = is_in_text(run) ? window_bytes - run.unshared_bytes : 0;
        return rk_word_at(fields, {(unsigned)run.field, run.depth + skipped});
    }

    RK_DEVICE void pack(rk_u32 item) const {
        words[item] = pack_word(*fields, word_of(items.runs[items.run_of[item]]), items.rows[item]);
    }

    /* What the sort has shown about an item. */
    struct Verdict {
        rk_u32 place;
        bool is_head, begins_group; /* it differs from the item before; in a key of the groups */
        bool is_open;               /* it goes on to the next round */
        rk_cursor cursor;
    };

    RK_DEVICE bool tie(rk_u32 item, rk_u32 other) const {
        return other < count && words[item] == words[other] &&
               items.run_of[item] == items.run_of[other];
    }

    RK_DEVICE Verdict judge(rk_u32 item) const {
        const Run run = items.runs[items.run_of[item]];
        const rk_word word = word_of(run);
        const rk_u32 place = item + run.shift;
        const bool is_head = !tie(item, item - 1);
        const rk_cursor cursor = rk_word_next(fields, &word, words[item] >> (64 - word.bits) % 64);
        const bool is_wanted = place < keep || tie(item, keep - 1 - run.shift);
        return {place, is_head, is_head && word.from.field < fields->group_count,
                (!is_head || tie(item, item + 1)) && cursor.field < fields->count && is_wanted,
                cursor};
    }

    RK_DEVICE rk_u64 tally(rk_u32 item) const {
        const Verdict verdict = judge(item);
        return verdict.is_open ? ONE_ITEM + verdict.is_head * ONE_RUN : 0;
    }

    /* `total` is the sum of the tallies through this item. */
    RK_DEVICE void settle(rk_u32 item, rk_u64 total) const {
        const Verdict verdict = judge(item);
        const rk_u32 item_count = total % ONE_RUN, run_count = total / ONE_RUN;
        if (begins_group && verdict.begins_group)
            begins_group[verdict.place] = 1;
        if (verdict.is_open) {
            next.rows[item_count - 1] = items.rows[item];
            next.run_of[item_count - 1] = run_count - 1;
        } else if (verdict.place < keep) {
            out_indices(verdict.place, items.rows[item]);
        }
        if (verdict.is_open && verdict.is_head) {
            next.runs[run_count - 1] = {verdict.cursor.depth, verdict.cursor.field,
                                        verdict.place - (item_count - 1), 0};
            offsets[run_count - 1] = item_count - 1;
        }
        if (item + 1 == count) {
            offsets[run_count] = item_count;
            *listed = total;
        }
    }
};

} // namespace rk
#endif
