/* Penalising a tile by what an engine holds: dense counts, a mask of the prompt, and drafts. */
#ifndef RK_CUDA_SAMPLE_TABLES_CUH
#define RK_CUDA_SAMPLE_TABLES_CUH

#include "kernels/cuda/sample/tile.cuh"

namespace rk {

RK_DEVICE const rk_u32 *row_of(const rk_word_rows &rows, rk_u64 row) {
    return rows.words ? rows.words + row * rows.stride : nullptr;
}

/* Returns whether the counts that this thread saw are valid. */
RK_DEVICE bool penalise_by_counts(const Tile &tile, const rk_sample_job &job, const Rules &rules) {
    constexpr rk_u32 LOADS = 8;
    const int *counts = (const int *)row_of(job.counts, rules.slot);
    /* Without a repetition penalty, being in the prompt changes nothing. */
    const rk_u32 *prompt = rules.given.repetition != 1 ? row_of(job.prompt, rules.slot) : nullptr;
    const auto [begin, end] = tile.ids(job.vocabulary);
    if (counts && begin < end)
        prefetch((const char *)(counts + begin), (end - begin) * sizeof *counts);

    /* Ids are dealt from a multiple of 32, so that a lane has the same bit of each word. */
    int signs = 0;
#pragma unroll 1
    for (rk_u32 first = begin / 32 * 32 + threadIdx.x; first < end; first += LOADS * RK_THREADS) {
        rk_u32 marks = 0;
#pragma unroll
        for (rk_u32 i = 0; i < LOADS; i++) {
            const rk_u32 id = first + i * RK_THREADS;
            const bool ours = id >= begin && id < end;
            const int count = counts && ours ? counts[id] : 0;
            const rk_u32 bits = prompt && ours ? prompt[id / 32] : 0;
            marks |= (count | (bits & 1u << lane())) ? 1u << i : 0;
            signs |= count;
        }
        for (; marks; marks &= marks - 1) {
            const rk_u32 id = first + (__ffs(marks) - 1) * RK_THREADS;
            float &score = tile.score(id - tile.first_id);
            score = rk_penalise(&rules.given, score, counts ? counts[id] : 0);
        }
    }
    __syncthreads(); /* this edit of a score, before the next */
    return signs >= 0;
}

/* How often the row's history says that a token was generated. */
RK_DEVICE rk_u32 count_in_history(rk_u32 id, const rk_sample_job &job, const Rules &rules) {
    if (const rk_u32 *counts = row_of(job.counts, rules.slot))
        return counts[id];
    const rk_u64 end = lesser(rules.history[1], job.history.length);
    rk_u64 low = rules.history[0];
    for (rk_u64 high = end; low < high;) {
        const rk_u64 middle = (low + high) / 2;
        if ((rk_u32)job.history.tokens[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && (rk_u32)job.history.tokens[low] == id ? job.history.values[low] : 0;
}

/* A draft that leads to the row's node, and how many of the others are the same token. */
struct Draft {
    rk_u32 id, times;
};

/* Thread i gets the i-th draft back from the node, unless a nearer one is the same token. Each
 * thread walks the path for itself, twice. */
RK_DEVICE Draft own_draft(const rk_sample_job &job, const Rules &rules) {
    auto walk = [&](auto visit) {
        for (rk_u32 node = rules.node, step = 0; node; step++) {
            const rk_edge edge = rk_edge_to(&job.drafts, rules.request, node, job.vocabulary);
            visit(step, (rk_u32)edge.token);
            node = edge.from;
        }
    };
    Draft own = {~0u, 0};
    if (threadIdx.x >= rules.node)
        return own;
    walk([&](rk_u32 step, rk_u32 id) { own.id = step == threadIdx.x ? id : own.id; });
    bool is_nearest = true;
    walk([&](rk_u32 step, rk_u32 id) {
        own.times += id == own.id;
        is_nearest &= id != own.id || step >= threadIdx.x;
    });
    return is_nearest ? own : Draft{~0u, 0};
}

/* A drafted token's score is set aside, and penalised last with its whole count. This is not
 * inlined, so that it takes no registers from the rows that have no tables. */
static __device__ __noinline__ bool penalise_by_tables(Tile tile, const rk_sample_job &job,
                                                       const Rules &rules) {
    __builtin_assume(__isShared(tile.memory));
    const Draft draft = own_draft(job, rules);
    const rk_u32 place = draft.id - tile.first_id;
    const bool has_draft = draft.id < job.vocabulary && place < tile.quads * RK_QUAD;
    const float set_aside = has_draft ? tile.score(place) : 0;
    __syncthreads(); /* those scores are read before any is penalised */

    const bool valid = job.counts.words || job.prompt.words ? penalise_by_counts(tile, job, rules)
                                                            : tile.penalise_by_list(job, rules);
    if (has_draft) {
        const rk_u32 count = count_in_history(draft.id, job, rules) + draft.times;
        tile.score(place) = rk_penalise(&rules.given, set_aside, (int)lesser(count, 0x7fffffffu));
    }
    __syncthreads(); /* the penalties, before the mask */
    return valid;
}

} // namespace rk
#endif
