/* Loading a block's slice of a row straight into registers, eight logits to a thread at a time. */
#ifndef RK_CUDA_SAMPLE_SLICE_CUH
#define RK_CUDA_SAMPLE_SLICE_CUH

#include "kernels/cuda/device/sources.cuh"
#include "kernels/cuda/sample/tokens.cuh"

namespace rk {

constexpr rk_u32 CHUNK_OCTETS = RK_CHUNK / RK_OCTET;

/* Eight neighbouring logits, as they lie. */
template <rk_logit_type TYPE>
struct Octet {
    static constexpr bool IS_WIDE = TYPE == RK_LOGITS_F32;
    static constexpr rk_u32 VECTORS = IS_WIDE ? 2 : 1, WORDS = 4 * VECTORS;
    static constexpr rk_u32 MINUS_INFINITIES = IS_WIDE                 ? 0xff800000
                                               : TYPE == RK_LOGITS_F16 ? 0xfc00fc00
                                                                       : 0xff80ff80;

    rk_u32 words[WORDS];

    static RK_DEVICE Octet at_minus_infinity() {
        Octet octet;
#pragma unroll
        for (rk_u32 &word : octet.words)
            word = MINUS_INFINITIES;
        return octet;
    }

    static RK_DEVICE Octet load(const uint4 *vectors) {
        Octet octet;
#pragma unroll
        for (rk_u32 i = 0; i < VECTORS; i++)
            ((uint4 *)octet.words)[i] = __ldg(vectors + i);
        return octet;
    }

    /* The logit in the low or the high half of a word, or in all of it. */
    static RK_DEVICE float widen(rk_u32 word, bool high) {
        if constexpr (TYPE == RK_LOGITS_F16)
            return from_f16(high ? word >> 16 : word);
        return __uint_as_float(IS_WIDE ? word : high ? word & 0xffff0000 : word << 16);
    }

    /* For an i that the compiler knows. */
    RK_DEVICE float operator[](rk_u32 i) const {
        return widen(words[IS_WIDE ? i : i / 2], i % 2);
    }

    RK_DEVICE float pick(rk_u32 i) const {
        rk_u32 word = words[0];
#pragma unroll
        for (rk_u32 other = 1; other < WORDS; other++) /* in C this would index local memory */
            asm("slct.u32.s32 %0, %1, %0, %2;"
                : "+r"(word)
                : "r"(words[other]), "r"((IS_WIDE ? i : i / 2) - other));
        return widen(word, i % 2);
    }

    /* The first that equals `logit`, or else the last. */
    RK_DEVICE rk_u32 place_of(float logit) const {
        rk_u32 at = RK_OCTET - 1;
#pragma unroll
        for (rk_u32 i = RK_OCTET - 1; i-- > 0;)
            at = (*this)[i] == logit ? i : at;
        return at;
    }

    /* NaN if any is. */
    RK_DEVICE float peak() const {
        if constexpr (IS_WIDE) {
            auto two = [&](rk_u32 i) { return max_or_nan((*this)[i], (*this)[i + 1]); };
            return max_or_nan(max_or_nan(two(0), two(2)), max_or_nan(two(4), two(6)));
        }
        const rk_key_order order = {MINUS_INFINITIES & 0x7fff, 0};
        const rk_u32 pair = better_halves(order, better_halves(order, words[0], words[1]),
                                          better_halves(order, words[2], words[3]));
        return max_or_nan(widen(pair, false), widen(pair, true));
    }

    /* The sum of term(logit, i) over the eight. */
    template <class Term>
    RK_DEVICE auto sum(Term term) const {
        auto two = [&](rk_u32 i) { return term((*this)[i], i) + term((*this)[i + 1], i + 1); };
        return (two(0) + two(2)) + (two(4) + two(6));
    }

    /* A bit for each logit that is at least `least`. */
    RK_DEVICE rk_u32 marks_from(float least) const {
        return sum([&](float logit, rk_u32 i) { return logit >= least ? 1u << i : 0; });
    }
};

/* Octets are aligned in memory wherever the row lies, so the first and the last may reach outside
 * it, where the logits are -inf. A place counts tokens from the start of the slice. */
template <rk_logit_type TYPE>
struct Slice {
    using Logits = Octet<TYPE>;
    static constexpr rk_u32 LOGIT_BYTES = 2 * Logits::VECTORS;
    static constexpr rk_u32 BATCH_TOKENS = RK_BATCH_BYTES / LOGIT_BYTES;
    static constexpr rk_u32 BATCH = BATCH_TOKENS / RK_OCTET / RK_THREADS; /* a thread's octets */

    const char *origin; /* the address of place 0 */
    rk_u32 first_id;    /* of place 0: it wraps below 0 if that lies before the row */
    rk_u32 places;      /* up to the row's end */

    RK_DEVICE Slice(const rk_sample_job &job, rk_u64 row, rk_u32 most_chunks, rk_u32 number) {
        const char *logits = job.logits + row * job.row_bytes;
        first_id =
            number * most_chunks * RK_CHUNK - (rk_u32)((rk_u64)logits / LOGIT_BYTES) % RK_OCTET;
        origin = logits + (int)(first_id * LOGIT_BYTES);
        places =
            lesser<rk_u32>(greater((int)(job.vocabulary - first_id), 0), most_chunks * RK_CHUNK);
    }

    RK_DEVICE rk_u32 chunks() const {
        return (places + RK_CHUNK - 1) / RK_CHUNK;
    }

    RK_DEVICE bool has(rk_u32 place) const {
        return place < places && (int)(first_id + place) >= 0;
    }

    /* For any place in the row, also one that is before this slice or after it. */
    RK_DEVICE float logit(int place) const {
        if constexpr (Logits::IS_WIDE)
            return __ldg((const float *)origin + place);
        return Logits::widen(__ldg((const rk_u16 *)origin + place), false);
    }

    RK_DEVICE rk_u32 batches() const {
        return (places + BATCH_TOKENS - 1) / BATCH_TOKENS;
    }

    /* Loads the octets of these numbers together. */
    template <rk_u32 COUNT, class NumberOf>
    RK_DEVICE void load(Logits (&octets)[COUNT], NumberOf number_of) const {
        const rk_u32 first_whole = (int)first_id < 0, end = places / RK_OCTET;
#pragma unroll
        for (rk_u32 i = 0; i < COUNT; i++) {
            const rk_u32 number = number_of(i);
            octets[i] = Logits::at_minus_infinity();
            if (number >= first_whole && number < end)
                octets[i] = Logits::load((const uint4 *)origin + number * Logits::VECTORS);
        }
        if (!first_whole && places % RK_OCTET == 0)
            return;
#pragma unroll
        for (rk_u32 i = 0; i < COUNT; i++)
            if (number_of(i) < first_whole || number_of(i) == end)
                octets[i] = edge(*this, number_of(i));
    }

    /* The block's octets of a batch are dealt to its threads. */
    using Batch = Logits[BATCH];

    static RK_DEVICE rk_u32 dealt(rk_u32 batch, rk_u32 i) {
        return (batch * BATCH + i) * RK_THREADS + threadIdx.x;
    }

    RK_DEVICE void load_batch(Batch &octets, rk_u32 batch) const {
        if (!batch || (batch + 1) * BATCH_TOKENS > places) /* it may reach outside the row */
            return load(octets, [&](rk_u32 i) { return dealt(batch, i); });
        const uint4 *first = (const uint4 *)origin + dealt(batch, 0) * Logits::VECTORS;
#pragma unroll
        for (rk_u32 i = 0; i < BATCH; i++)
            octets[i] = Logits::load(first + i * RK_THREADS * Logits::VECTORS);
    }

    /* By one thread. Brings what the slice has of a batch into L2, from sm_90 on. */
    RK_DEVICE void prefetch(rk_u32 batch) const {
#if __CUDA_ARCH__ >= 900
        const int octets = lesser<int>(places - batch * BATCH_TOKENS, BATCH_TOKENS) / RK_OCTET;
        if (octets > 0)
            asm volatile(
                "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(origin + batch * RK_BATCH_BYTES),
                "r"(octets * (rk_u32)sizeof(Logits)));
#endif
    }

  private:
    static __device__ __noinline__ Logits edge(Slice slice, rk_u32 number) {
        Logits octet = Logits::at_minus_infinity();
#pragma unroll
        for (rk_u32 i = 0; i < RK_OCTET; i++) {
            const rk_u32 place = number * RK_OCTET + i;
            if (!slice.has(place))
                continue;
            if constexpr (Logits::IS_WIDE)
                octet.words[i] = ((const rk_u32 *)slice.origin)[place];
            else
                octet.words[i / 2] =
                    __byte_perm(octet.words[i / 2], ((const rk_u16 *)slice.origin)[place],
                                i % 2 ? 0x5410 : 0x3254);
        }
        return octet;
    }
};

} // namespace rk
#endif
