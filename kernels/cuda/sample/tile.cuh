/* Bringing a block's part of a row into shared memory, and turning its logits into scores there. */
#ifndef RK_CUDA_SAMPLE_TILE_CUH
#define RK_CUDA_SAMPLE_TILE_CUH

#include "kernels/cuda/sample/rules.cuh"

namespace rk {

/* Some of a tile's quads: fewer than 32. */
struct Part {
    rk_u32 first, step, count;
};

RK_DEVICE float greatest(float4 four) {
    return max_or_nan(max_or_nan(four.x, four.y), max_or_nan(four.z, four.w));
}

/* The best of the scores that a thread has seen, or NaN, and the first quad that has it. */
struct Peak {
    float score = -RK_INFINITY;
    rk_u32 nth_quad = 0; /* of those dealt to the thread */

    RK_DEVICE void see(rk_u32 i, float4 four) {
        const float most = greatest(four);
        nth_quad = most > score ? i : nth_quad;
        score = max_or_nan(score, most);
    }
};

struct Tile;

/* In tables.cuh. As penalise_by_list(), but it also takes in dense counts and drafts. */
static __device__ __noinline__ bool penalise_by_tables(Tile tile, const rk_sample_job &job,
                                                       const Rules &rules);

/* Quads are aligned in memory wherever the row lies, so the first and the last may reach outside
 * it, where the scores are -inf. */
struct Tile {
    rk_u32 first_id; /* wraps below 0 if the first quad begins before the row */
    rk_u32 quads;
    float4 *memory; /* shared */

    /* Tile `number` of the row. */
    RK_DEVICE Tile(const rk_sample_job &job, rk_u64 row, rk_u32 tile_length, rk_u32 number,
                   float4 *memory)
        : memory(memory) {
        rk_u64 address = (rk_u64)job.logits + row * job.row_bytes;
        rk_u32 skew = (rk_u32)(job.type == RK_LOGITS_F32 ? address / 4 : address / 2) % RK_QUAD;
        rk_u32 first = number * tile_length, end = (skew + job.vocabulary + RK_QUAD - 1) / RK_QUAD;
        first_id = first * RK_QUAD - skew;
        quads = lesser(tile_length, end - lesser(first, end));
    }

    struct Ids {
        rk_u32 begin, end;
    };

    /* Those of its tokens that are in the row. */
    RK_DEVICE Ids ids(rk_u32 vocabulary) const {
        if (!quads)
            return {};
        return {(rk_u32)greater((int)first_id, 0), lesser(first_id + quads * RK_QUAD, vocabulary)};
    }

    RK_DEVICE float &score(rk_u32 place) const {
        return ((float *)memory)[place];
    }

    /* The quads that this thread loads. The likely tokens tend to lie together, and this spreads
     * them over the threads. */
    RK_DEVICE Part dealt() const {
        return {threadIdx.x, RK_THREADS, (quads + RK_THREADS - 1 - threadIdx.x) / RK_THREADS};
    }

    /* Neighbours, so that threads are in the order of ids. An odd length keeps the lanes to
     * different banks. */
    RK_DEVICE Part run() const {
        rk_u32 length = (quads + RK_THREADS - 1) / RK_THREADS | 1;
        rk_u32 first = lesser(threadIdx.x * length, quads);
        return {first, 1, lesser(length, quads - first)};
    }

    /* Calls visit(i, quad) for each of the part's quads, loading several at a time. */
    template <rk_u32 LOADS = 4, class Visit>
    RK_DEVICE void read(Part part, Visit visit) const {
        const float4 *next = memory + part.first;
        rk_u32 first = 0;
#pragma unroll 1
        for (; first + LOADS <= part.count; first += LOADS, next += LOADS * part.step) {
            float4 held[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                held[i] = next[i * part.step];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                visit(first + i, held[i]);
        }
#pragma unroll 1
        for (; first < part.count; first++, next += part.step)
            visit(first, *next);
    }

    /* Calls visit(token, score) for each token in the range that is dealt to this thread. Marking
     * them first lets the lanes visit theirs at the same time. It is quicker for a `plain` range:
     * one with all the tokens from some score up. */
    template <class Visit>
    RK_DEVICE void for_each_token(Range range, bool plain, Visit visit) const {
        constexpr rk_u32 ROUND = 64 / RK_QUAD * RK_THREADS; /* quads */
#pragma unroll 1
        for (rk_u32 first = 0; first < quads; first += ROUND) {
            rk_u64 marks = 0;
#pragma unroll 1
            for (rk_u32 step = 0; step < lesser(ROUND, quads - first); step += RK_TILE_STEP)
                marks |= (rk_u64)(plain ? mark<true>(range, first + step)
                                        : mark<false>(range, first + step))
                         << step / RK_THREADS * RK_QUAD;
            while (marks) {
                rk_u32 bit = 63 - __clzll(marks);
                marks ^= 1ull << bit;
                rk_u32 place =
                    (first + bit / RK_QUAD * RK_THREADS + threadIdx.x) * RK_QUAD + bit % RK_QUAD;
                float found = score(place);
                Token token = make_token(found, first_id + place);
                if (token >= range.low && token <= range.high)
                    visit(token, found);
            }
        }
    }

    /* Every load is in flight at once, and none takes a register. */
    RK_DEVICE void request(const rk_sample_job &job, rk_u64 row) const {
        const char *logits = job.logits + row * job.row_bytes;
        if (job.type == RK_LOGITS_F32)
            request((const rk_u32 *)logits, job.vocabulary, SIGN<rk_u32> | INFINITY_BITS);
        else
            request<rk_u16>((const rk_u16 *)logits, job.vocabulary,
                            job.type == RK_LOGITS_F16 ? 0xfc00 : 0xff80);
    }

    RK_DEVICE void prefetch_mask(const rk_sample_job &job, rk_u64 row) const {
        const Ids own = ids(job.vocabulary);
        prefetch((const char *)(job.mask.words + row * job.mask.stride + own.begin / 32),
                 (own.end - own.begin) / 8);
    }

    /* Afterwards this thread's quads hold logits as f32. Returns their peak, unless they are still
     * to be edited. */
    RK_DEVICE Peak receive(const rk_sample_job &job, bool is_edited) const {
        asm volatile("cp.async.wait_all;" ::: "memory");
        if (job.type == RK_LOGITS_F16)
            return widen(from_f16);
        if (job.type == RK_LOGITS_BF16)
            return widen([](rk_u32 bits) { return __uint_as_float(bits << 16); });
        return is_edited ? Peak{} : peak();
    }

    RK_DEVICE Peak peak() const {
        Peak peak;
        read(dealt(), [&](rk_u32 i, float4 four) { peak.see(i, four); });
        return peak;
    }

    /* This thread's first token with its peak. A NaN gives the rank of that fault. */
    RK_DEVICE Token first_at(Peak peak) const {
        const rk_u32 quad = peak.nth_quad * RK_THREADS + threadIdx.x;
        const float4 four = memory[quad];
        const rk_u32 i = four.x == peak.score   ? 0
                         : four.y == peak.score ? 1
                         : four.z == peak.score ? 2
                                                : 3;
        return make_entry(rank_or_fault(peak.score), ~(first_id + quad * RK_QUAD + i));
    }

    /* Applies the bias, the penalties and the mask. Returns the rank of any fault that this thread
     * finds in the lists, or 0. A thread loads so many of their entries at once: more than one
     * would make the callers of a function that is not inlined spill registers. */
    template <rk_u32 LOADS = 1>
    RK_DEVICE rk_u32 edit(const rk_sample_job &job, rk_u64 row, const Rules &rules) const {
        __syncthreads(); /* the logits and the rules, before other threads use them */
        bool good_bias =
            apply<LOADS>(job.bias, rules.bias, job.vocabulary, [](float *score, rk_u32 bits) {
                float bias = __uint_as_float(bits);
                if (score)
                    *score = rk_add_bias(*score, bias);
                return bias == bias;
            });
        bool good_history = job.has_tables && !rules.status && rk_has_penalty(&rules.given)
                                ? penalise_by_tables(*this, job, rules)
                                : penalise_by_list<LOADS>(job, rules);
        if (job.mask.words)
            apply_mask(job.mask.words + row * job.mask.stride, job.vocabulary);
        if (!good_bias)
            return rank_of_fault(RANKD_ROW_BAD_BIAS);
        return good_history ? 0 : rank_of_fault(RANKD_ROW_BAD_HISTORY);
    }

    /* Returns whether the entries that this thread saw are valid. A barrier ends it. */
    template <rk_u32 LOADS = 1>
    RK_DEVICE bool penalise_by_list(const rk_sample_job &job, const Rules &rules) const {
        return apply<LOADS>(job.history, rules.history, job.vocabulary,
                            [&](float *score, rk_u32 count) {
                                if (score)
                                    *score = rk_penalise(&rules.given, *score, (int)count);
                                return (int)count >= 0;
                            });
    }

    /* In place of edit(), for the raw distribution. */
    RK_DEVICE void drop_nans() const {
        rewrite([](float4 four) -> float4 {
            return {fmaxf(four.x, -RK_INFINITY), fmaxf(four.y, -RK_INFINITY),
                    fmaxf(four.z, -RK_INFINITY), fmaxf(four.w, -RK_INFINITY)};
        });
    }

  private:
    /* A bit for each of this thread's scores in a step that may be in the range. */
    template <bool PLAIN>
    RK_DEVICE rk_u32 mark(Range range, rk_u32 first) const {
        rk_u32 low = entry_rank<rk_u32>(range.low), high = entry_rank<rk_u32>(range.high);
        if (!PLAIN) { /* where the ids rule out all ties with an end, that end moves in */
            rk_u32 id = first_id + first * RK_QUAD;
            low += (rk_u32)greater((int)id, 0) > id_of(range.low);
            high -= id + RK_TILE_STEP * RK_QUAD <= id_of(range.high);
        }
        /* Differences have no sign within the range, even for -0. */
        float minus_least = 0 - score_of_rank(low), most = score_of_rank(high);
        rk_u32 outside = 0;
#pragma unroll
        for (int i = RK_TILE_STEP / RK_THREADS - 1; i >= 0; i--) {
            float4 four = memory[first + i * RK_THREADS + threadIdx.x];
            float falling[] = {four.w, four.z, four.y, four.x};
#pragma unroll
            for (float score : falling) {
                rk_u32 signs = __float_as_uint(score + minus_least) |
                               (PLAIN ? 0 : __float_as_uint(most - score));
                outside = __funnelshift_l(signs, outside, 1);
            }
        }
        /* The memory past the tile holds anything. */
        rk_u32 inside = (quads - first + RK_THREADS - 1 - threadIdx.x) / RK_THREADS;
        return ~outside & ((1 << lesser(inside, RK_TILE_STEP / (rk_u32)RK_THREADS) * RK_QUAD) - 1);
    }

    template <class Logit>
    static RK_DEVICE void copy_quad(rk_u32 to, const Logit *from) {
        if constexpr (sizeof(Logit) == 4)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
        else
            asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(to), "l"(from));
    }

    template <class Logit>
    RK_DEVICE void request(const Logit *logits, rk_u32 vocabulary, Logit outside) const {
        auto id_at = [&](rk_u32 quad) { return first_id + quad * RK_QUAD; };
        rk_u32 begin = (int)first_id < 0;
        rk_u32 end = quads - (quads && id_at(quads) > vocabulary);
        rk_u32 own = threadIdx.x < begin ? RK_THREADS : threadIdx.x;
        const Logit *from = logits + id_at(own);
        rk_u32 to = shared_address(&memory[own]);
#pragma unroll 1
        for (int left = end - own; left > 0; left -= RK_TILE_STEP) {
#pragma unroll
            for (int i = 0; i < RK_TILE_STEP; i += RK_THREADS)
                if (!i || i < left)
                    copy_quad(to + i * sizeof(float4), from + i * RK_QUAD);
            from += RK_TILE_STEP * RK_QUAD;
            to += RK_TILE_STEP * sizeof(float4);
        }
        /* The quads that reach outside the row. */
#pragma unroll 1
        for (rk_u32 side = 0; (begin || end < quads) && side < 2; side++) {
            rk_u32 quad = side ? end : 0;
            if (!(side ? end < quads : begin) || threadIdx.x != quad % RK_THREADS)
                continue;
            Logit four[RK_QUAD];
#pragma unroll
            for (rk_u32 i = 0; i < RK_QUAD; i++)
                four[i] = id_at(quad) + i < vocabulary ? logits[id_at(quad) + i] : outside;
#pragma unroll
            for (rk_u32 i = 0; i < RK_QUAD; i++)
                ((Logit *)&memory[quad])[i] = four[i];
        }
        asm volatile("" ::: "memory");
    }

    template <class Change>
    RK_DEVICE Peak rewrite(Change change) const {
        Part own = dealt();
        Peak peak;
        read(own, [&](rk_u32 i, float4 four) {
            four = change(four);
            peak.see(i, four);
            memory[own.first + i * own.step] = four;
        });
        return peak;
    }

    /* Four logits of 16 bits arrive in the first half of their quad. */
    template <class Convert>
    RK_DEVICE Peak widen(Convert convert) const {
        return rewrite([&](float4 four) -> float4 {
            rk_u32 low = __float_as_uint(four.x), high = __float_as_uint(four.y);
            return {convert(low), convert(low >> 16), convert(high), convert(high >> 16)};
        });
    }

    /* Calls change(score, value) for each of the row's entries, with no score if the token is in
     * another tile. Returns whether the entries that this thread saw are valid. */
    template <rk_u32 LOADS, class Change>
    RK_DEVICE bool apply(const rk_token_list &list, const rk_u64 (&offsets)[2], rk_u32 vocabulary,
                         Change change) const {
        rk_u64 begin = offsets[0], end = offsets[1];
        if (begin > end || end > list.length || end - begin > vocabulary)
            return false;
        bool valid = true;
        const int *tokens = list.tokens + begin;
        const rk_u32 *values = list.values + begin, count = (rk_u32)(end - begin);
#pragma unroll 1
        for (rk_u32 first = threadIdx.x; first < count; first += LOADS * RK_THREADS) {
            struct {
                int id, previous;
                rk_u32 value;
            } entries[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                if (const rk_u32 at = first + i * RK_THREADS; !i || at < count)
                    entries[i] = {tokens[at], at ? tokens[at - 1] : -1, values[at]};
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++) {
                if (i && first + i * RK_THREADS >= count)
                    break;
                const auto [id, previous, value] = entries[i];
                const rk_u32 place = (rk_u32)id - first_id;
                const bool in_order = id > previous && (rk_u32)id < vocabulary;
                const bool ours = in_order && place < quads * RK_QUAD;
                valid &= change(ours ? &score(place) : nullptr, value) && in_order;
            }
        }
        __syncthreads(); /* this edit of a score, before the next */
        return valid;
    }

    /* A thread takes a run of tokens. Its odd length keeps the lanes to different banks. */
    RK_DEVICE void apply_mask(const rk_u32 *words, rk_u32 vocabulary) const {
        constexpr rk_u32 RUN = 33;
        const Ids own = ids(vocabulary);
#pragma unroll 1
        for (rk_u32 id = own.begin + threadIdx.x * RUN; id < own.end; id += RUN * RK_THREADS) {
            const rk_u32 count = lesser(RUN, own.end - id);
            const rk_u64 allowed = (rk_u64)words[(id + count - 1) / 32] << 32 | words[id / 32];
            const rk_u64 masked = ~allowed >> id % 32 & ((1ull << count) - 1);
            float *scores = &score(id - first_id);
            if (!masked)
                continue;
#pragma unroll
            for (rk_u32 i = 0; i < RUN; i++)
                if ((rk_u32)(masked >> i / 32 * 32) >> i % 32 & 1)
                    scores[i] = -RK_INFINITY;
        }
        __syncthreads(); /* the mask, before the scores are read */
    }
};

/* Replaces the tile in shared memory. Every pass over a long row does this, so it is not inlined.
 */
static __device__ __noinline__ rk_u32 reload(Tile tile, const rk_sample_job &job, rk_u64 row,
                                             const Rules &rules, bool raw) {
    __builtin_assume(__isShared(tile.memory));
    rk_u32 fault = 0;
    __syncthreads(); /* the old tile's readers, before it is overwritten */
    tile.request(job, row);
    tile.receive(job, true);
    if (raw)
        tile.drop_nans();
    else if (job.edited)
        fault = tile.edit(job, row, rules);
    __syncthreads(); /* the new tile, before it is read */
    return fault;
}

} // namespace rk
#endif
