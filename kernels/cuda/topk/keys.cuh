/* Keys that a block goes through several times, and their scores.
 *
 * A score is a float that never contradicts the order of the keys, though different keys may share
 * one. A float key is its own score, so sorting it into a bin takes two instructions, where its
 * rank alone would take seven. */
#ifndef RK_CUDA_TOPK_KEYS_CUH
#define RK_CUDA_TOPK_KEYS_CUH

#include "kernels/cuda/topk/row.cuh"

namespace rk {

constexpr rk_u64 F16_INFINITY = 0x7c00, BF16_INFINITY = 0x7f80, F32_INFINITY = 0x7f800000;
constexpr rk_u64 ANY_TYPE = ~0ull;

/* A kernel may be compiled for the types with one KNOWN infinity, which removes the branches on the
 * type from its loops. */
template <rk_u64 KNOWN>
RK_DEVICE rk_key_order known_order(rk_key_order order) {
    return {KNOWN == ANY_TYPE ? order.infinity : KNOWN, order.flip};
}

template <class T>
struct Limits {
    T least, greatest;
};

template <class Key>
struct alignas(RK_VECTOR_BYTES) KeyVector {
    using Word = WideRank<Key>;
    static constexpr rk_u32 KEYS = RK_VECTOR_BYTES / sizeof(Key);
    static constexpr rk_u32 WORDS = RK_VECTOR_BYTES / sizeof(Word), PARTS = KEYS / WORDS;

    Word words[WORDS];

    RK_DEVICE Key operator[](rk_u32 i) const {
        return (Key)(words[i / PARTS] >> (i % PARTS * 8 * sizeof(Key)));
    }
};

template <class Key>
struct Scorer {
    rk_key_order order;
    Key pivot = 0; /* a wide integer's score is its distance from this rank, to keep its low bits */

    /* `row` may be NULL if it is empty. */
    RK_DEVICE Scorer(rk_key_order order, const Key *row) : order(order) {
        if (sizeof(Key) >= sizeof(float) && !order.infinity && row)
            pivot = (Key)(*row ^ order.flip);
    }

    /* Whether greater scores are better. Either way, NaN counts as the greatest. */
    RK_DEVICE bool rises() const {
        return !order.infinity || !(rk_u32)order.flip;
    }

    /* Whether only equal keys share a score. */
    RK_DEVICE bool is_exact() const {
        return sizeof(Key) < sizeof(float) || (sizeof(Key) == sizeof(float) && order.infinity);
    }

    /* Whether that holds for this score. NaN, which equals nothing, does not count. */
    RK_DEVICE bool is_exact_at(float score) const {
        return order.infinity ? is_exact() && !isnan(score) : fabsf(score) < 0x1p24f;
    }

    /* Scores the first COUNT of `keys`. */
    template <class Keys, rk_u32 COUNT>
    RK_DEVICE void score(const Keys &keys, float (&scores)[COUNT]) const {
        auto each = [&](auto score_of) {
            each_of<COUNT>(COUNT, [&](rk_u32 i) { scores[i] = score_of(keys[i]); });
        };
        if (sizeof(Key) == 1 || !order.infinity)
            each([&](Key key) { return distance((Key)(key ^ order.flip)); });
        else if (sizeof(Key) == 8)
            each([](Key key) { return (float)__longlong_as_double((long long)key); });
        else if (sizeof(Key) == 4)
            each([](Key key) { return __uint_as_float((rk_u32)key); });
        else if (order.infinity != F16_INFINITY)
            each([](Key key) { return __uint_as_float((rk_u32)key << 16); });
        else
            each([](Key key) { return widened((rk_u16)key); });
    }

    RK_DEVICE float score(Key key) const {
        float scores[1];
        score(&key, scores);
        return scores[0];
    }

    RK_DEVICE float score_of_rank(Key rank) const {
        return score(key_of(order, rank));
    }

    /* The nearest score that a 16-bit float can have, if that is what the keys are. */
    RK_DEVICE float rounded(float value) const {
        rk_u16 half;
        if (sizeof(Key) != 2 || !order.infinity)
            return value;
        if (order.infinity == F16_INFINITY)
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
        else
            asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
        return score((Key)half);
    }

  private:
    RK_DEVICE float distance(Key rank) const {
        if constexpr (sizeof(Key) < sizeof(float)) /* which is faster than a conversion */
            return __uint_as_float(0x4b000000 | rank) - 0x1p23f;
        const float size = (float)(Key)(greater(rank, pivot) - lesser(rank, pivot));
        return rank < pivot ? -size : size;
    }

    static RK_DEVICE float widened(rk_u16 half) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
        return value;
    }
};

/* Neighbouring keys in global or shared memory: a row, or a list of some of its keys. They are read
 * as aligned vectors, but for a few at each edge. */
template <class Key>
struct Keys {
    using Vector = KeyVector<Key>;
    static constexpr rk_u32 KEYS = Vector::KEYS;

    const Key *first;
    const rk_u32 *indices; /* of each key in its row, or NULL if this is the row */
    rk_u32 count, head;    /* `head` of them lie before the first vector */

    static RK_DEVICE Keys row(const Key *first, rk_u32 count) {
        const rk_u32 head = (0 - (rk_u32)(rk_u64)first) % RK_VECTOR_BYTES / sizeof(Key);
        Keys keys = {first, nullptr, count, lesser(head, count)};
        forget(keys.head); /* or the compiler works it out again for each pass */
        return keys;
    }

    RK_DEVICE rk_u32 vectors() const {
        return (count - head) / KEYS;
    }

    RK_DEVICE const Vector *vector(rk_u32 number) const {
        return (const Vector *)(first + head) + number;
    }

    /* Where the n-th key outside the vectors lies. That is `count` or more if there is none. */
    RK_DEVICE rk_u32 edge(rk_u32 n) const {
        return n < head ? n : n + vectors() * KEYS;
    }

    RK_DEVICE rk_u32 index(rk_u32 at) const {
        return indices ? indices[at] : at;
    }

    /* The block calls use(scores, at) until it has seen every key. `scores` is an array, for the
     * keys from `at` on. */
    template <class Use>
    RK_DEVICE void for_each_score(const Scorer<Key> &scorer, Use use) const {
#pragma unroll 1
        for (rk_u32 number = threadIdx.x; number < vectors(); number += blockDim.x) {
            float scores[KEYS];
            scorer.score(Vector(*vector(number)), scores);
            use(scores, head + number * KEYS);
        }
        if (edge(threadIdx.x) < count) {
            const float scores[] = {scorer.score(first[edge(threadIdx.x)])};
            use(scores, edge(threadIdx.x));
        }
    }
};

/* Keys that a block holds in registers. Thread t has vectors t, t + blockDim.x and so on. */
template <class Key, rk_u32 LOADS>
class Held {
    using Vector = KeyVector<Key>;
    static constexpr rk_u32 KEYS = Vector::KEYS;

  public:
    static RK_DEVICE bool has_room_for(const Keys<Key> &keys) {
        return keys.vectors() <= LOADS * blockDim.x;
    }

    /* Holds `count` vectors, of which vector_at(number) gives the address. */
    template <class VectorAt>
    RK_DEVICE void load(rk_u32 count, VectorAt vector_at) {
        left = (int)(count - threadIdx.x);
        each_of<LOADS, 2>((count + blockDim.x - 1) >> (bit_width(blockDim.x) - 1), [&](rk_u32 i) {
            if ((int)(i * blockDim.x) < left)
                vectors[i] = *vector_at(threadIdx.x + i * blockDim.x);
        });
    }

    RK_DEVICE void load(const Keys<Key> &keys) {
        load(keys.vectors(), [&](rk_u32 number) { return keys.vector(number); });
        head = keys.head;
        if (keys.edge(threadIdx.x) < keys.count)
            edge_key = keys.first[edge = keys.edge(threadIdx.x)];
    }

    RK_DEVICE void store(Key *to) const {
        for_each_vector([&](rk_u32 i, rk_u32 number) { ((Vector *)to)[number] = vectors[i]; });
    }

    /* As in Keys. */
    template <class Use>
    RK_DEVICE void for_each_score(const Scorer<Key> &scorer, Use use) const {
        for_each_vector([&](rk_u32 i, rk_u32 number) {
            float scores[KEYS];
            scorer.score(vectors[i], scores);
            use(scores, head + number * KEYS);
        });
        if (edge != NO_EDGE) {
            const float scores[] = {scorer.score(edge_key)};
            use(scores, edge);
        }
    }

    /* The range of this thread's finite scores, but for its edge. Zero times any other is NaN,
     * which a minimum and a maximum ignore. */
    RK_DEVICE Limits<float> finite_range(const Scorer<Key> &scorer) const {
        if (sizeof(Key) == 2 && scorer.order.infinity == BF16_INFINITY)
            return finite_range_of_pairs();
        Limits<float> range = {__uint_as_float(F32_INFINITY), -__uint_as_float(F32_INFINITY)};
        for_each_vector([&](rk_u32 i, rk_u32) {
            float scores[KEYS];
            scorer.score(vectors[i], scores);
#pragma unroll
            for (float score : scores) {
                score = fmaf(score, 0, score);
                range = {fminf(range.least, score), fmaxf(range.greatest, score)};
            }
        });
        return range;
    }

  private:
    static constexpr rk_u32 NO_EDGE = ~0u;

    Vector vectors[LOADS] = {};
    int left = 0; /* the vectors from this thread's first on */
    rk_u32 head = 0, edge = NO_EDGE;
    Key edge_key = 0;

    template <class Use>
    RK_DEVICE void for_each_vector(Use use) const {
#pragma unroll
        for (rk_u32 i = 0; i < LOADS; i++) {
            if ((int)(i * blockDim.x) >= left)
                break;
            use(i, threadIdx.x + i * blockDim.x);
        }
    }

    RK_DEVICE Limits<float> finite_range_of_pairs() const {
        rk_u32 least = 0x7f807f80, greatest = 0xff80ff80;
        for_each_vector([&](rk_u32 i, rk_u32) {
#pragma unroll
            for (auto pair : vectors[i].words)
                asm("{ .reg .b32 finite; fma.rn.bf16x2 finite, %2, %3, %2;"
                    "min.bf16x2 %0, %0, finite; max.bf16x2 %1, %1, finite; }"
                    : "+r"(least), "+r"(greatest)
                    : "r"((rk_u32)pair), "r"(0));
        });
        return {fminf(__uint_as_float(least << 16), __uint_as_float(least & 0xffff0000)),
                fmaxf(__uint_as_float(greatest << 16), __uint_as_float(greatest & 0xffff0000))};
    }
};

} // namespace rk
#endif
