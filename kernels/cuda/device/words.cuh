/* The companions' elements: words of 32 or 64 bits, how they compare, and how they combine.
 *
 * Each of CUB's kernels takes a second to compile, so they exist for these two widths alone. A
 * narrower element lies at the top of a word, where it compares and wraps as it would by itself. */
#ifndef RK_CUDA_WORDS_CUH
#define RK_CUDA_WORDS_CUH

#include "kernels/cuda/device/rows.cuh"
#include "kernels/folding.h"

namespace rk {

/* As rk_rank32() and rk_rank64(), with no branch to come between a thread's loads. */
template <class Word>
struct Rank {
    rk_key_order order;

    RK_DEVICE Word operator()(Word key) const {
        const Word infinity = order.infinity, sign = infinity ? SIGN<Word> : 0;
        const Word most = infinity ? infinity : ~Word{0};
        const Word rising = key & sign ? 0 - key : key ^ sign;
        return ((key & ~sign) > most ? ~Word{0} : rising) ^ (Word)order.flip;
    }

    RK_DEVICE Word plain_key(Word rank) const {
        if constexpr (sizeof(Word) == 4)
            return rk_plain_key32(order, rank);
        else
            return rk_plain_key64(order, rank);
    }
};

/* The plain key that a key equals. */
template <class Word>
struct Plain {
    rk_key_order order;

    RK_DEVICE Word operator()(Word key) const {
        const Word infinity = order.infinity, most = infinity ? infinity : ~Word{0};
        const Word magnitude = key & (infinity ? ~SIGN<Word> : ~Word{0});
        return magnitude > most ? (Word)rk_plain_nan(infinity) : magnitude ? key : 0;
    }
};

/* An output that may not be wanted. */
template <class Word>
struct Optional {
    Word *words;

    RK_DEVICE void operator()(rk_u32 at, Word word) const {
        if (words)
            words[at] = word;
    }
};

/* An output of items of any width, or of none if it is not wanted. */
struct Column {
    void *data;
    rk_u32 bytes;

    /* For indices, lengths and counts. */
    RK_DEVICE void operator()(rk_u32 at, rk_u32 number) const {
        if (bytes == sizeof(rk_u64))
            ((rk_u64 *)data)[at] = number;
        else if (bytes)
            ((rk_u32 *)data)[at] = number;
    }
};

/* Calls `use` with an item of the column's width, unless it is not wanted. */
template <class Use>
RK_DEVICE void with_item(const Column &column, Use use) {
    if (column.bytes == 4)
        use(rk_u32{});
    else if (column.bytes == 8)
        use(rk_u64{});
    else if (column.bytes == 16)
        use(Value{});
    else if (column.bytes == 2)
        use(rk_u16{});
    else if (column.bytes == 1)
        use(rk_u8{});
}

/* A fold takes each of its `values`, joins them, starting from 0, and puts the results. `over`
 * makes one like it for values that have been taken already. */

template <class T>
struct Sum {
    using Value = T;
    const T *values;
    T *results;

    static __host__ __device__ Sum over(T *taken) {
        return {taken, taken};
    }

    RK_DEVICE T take(T value) const {
        return value;
    }

    static RK_DEVICE T join(T a, T b) {
        return a + b;
    }

    RK_DEVICE void put(rk_u32 at, T sum) const {
        if constexpr ((T)0.5 == 0)
            results[at] = sum;
        else if constexpr (sizeof(T) == 4)
            ((rk_u32 *)results)[at] = isnan(sum) ? 0x7fc00000 : __float_as_uint(sum);
        else
            ((rk_u64 *)results)[at] = isnan(sum) ? 0x7ff8ULL << 48 : __double_as_longlong(sum);
    }
};

/* The greatest rank. A minimum has the reversed order. */
template <class Word>
struct Best {
    using Value = Word;
    const Word *values;
    Word *results;
    Rank<Word> take;

    static __host__ __device__ Best over(Word *taken) {
        return {taken, taken, {}};
    }

    static RK_DEVICE Word join(Word a, Word b) {
        return greater(a, b);
    }

    RK_DEVICE void put(rk_u32 at, Word rank) const {
        results[at] = take.plain_key(rank);
    }
};

/* Notes that an input is wrong at `position`, unless it is wrong earlier too. */
RK_DEVICE void note_fault(rk_u64 *fault, rk_u64 position) {
    if (*(volatile rk_u64 *)fault < ~position)
        atomicMax(fault, ~position);
}

} // namespace rk
#endif
