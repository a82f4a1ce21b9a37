/* Going over a slice again after its first pass, by way of what that pass left in shared memory. */
#ifndef RK_CUDA_SAMPLE_CHUNKS_CUH
#define RK_CUDA_SAMPLE_CHUNKS_CUH

#include "kernels/cuda/sample/shortlister.cuh"
#include "kernels/cuda/sample/slice.cuh"

namespace rk {

/* How many chunks a sweep lists at a time. */
constexpr rk_u32 SWEEP_ROUND = Shortlister::NOTES * sizeof(rk_u32) / sizeof(rk_u16);

/* A cut, in the form that logits are tested against. */
struct Sill {
    float least, above; /* the cut's score, and the next higher */
    rk_u32 last_tie;    /* up to this id, `least` is enough */

    RK_DEVICE explicit Sill(Token cut)
        : least(score_of(cut)), above(score_of_rank(entry_rank<rk_u32>(cut) + 1)),
          last_tie(lesser<rk_u32>(id_of(cut), 1 << 30)) {}

    /* The least score with which a token from this id on could reach it. */
    RK_DEVICE float from(rk_u32 id) const {
        return (int)(last_tie - id) < 0 ? above : least;
    }

    /* A bit for each logit that reaches it. */
    template <class Logits>
    RK_DEVICE rk_u32 marks(const Logits &logits, rk_u32 first_id) const {
        const rk_u32 marks = logits.marks_from(from(first_id)), ties = last_tie - first_id;
        if (ties >= RK_OCTET - 1)
            return marks;
        return marks & (logits.marks_from(above) | ((2u << ties) - 1));
    }
};

/* What a block keeps of its slice. It lies at the start of the dynamic shared memory, and its
 * arrays follow it. */
template <rk_logit_type TYPE>
struct alignas(RK_VECTOR_BYTES) Chunks {
    using Logits = Octet<TYPE>;

    Slice<TYPE> slice;
    rk_u32 room;             /* how many chunks each array could hold */
    rk_u32 totals[RK_WARPS]; /* for a sweep's prefix sum */

    /* The best logit of each chunk. */
    RK_DEVICE float *peaks() const {
        static_assert(sizeof(Chunks) <= RK_CHUNKS_FIXED_BYTES, "planning leaves room");
        return (float *)(this + 1);
    }

    /* For the Gumbel draw: the upper half of the luck of each group that the slice touches. */
    RK_DEVICE rk_u16 *lucks() const {
        return (rk_u16 *)(peaks() + room);
    }

    static_assert(sizeof(float) + sizeof(rk_u16) == RK_CHUNK_BYTES, "planning leaves room");

    /* Loads the chunks of `count` notes, and calls visit(logits, octet, note) for each octet. A
     * warp's lanes call it together, so some get the last note again, with logits of -inf. */
    template <class ChunkOf, class Visit>
    RK_DEVICE void open(rk_u32 count, ChunkOf chunk_of, Visit visit) const {
        constexpr rk_u32 LOADS = 2, STEP = RK_THREADS / CHUNK_OCTETS, NOWHERE = 1 << 24;
#pragma unroll 1
        for (rk_u32 first = warp() * (RK_WARP / CHUNK_OCTETS); first < count;
             first += LOADS * STEP) {
            rk_u32 notes[LOADS], octets[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++) {
                const rk_u32 note = first + i * STEP + lane() / CHUNK_OCTETS;
                notes[i] = lesser(note, count - 1);
                octets[i] =
                    note < count ? chunk_of(note) * CHUNK_OCTETS + lane() % CHUNK_OCTETS : NOWHERE;
            }
            Logits held[LOADS];
            slice.load(held, [&](rk_u32 i) { return octets[i]; });
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                if (!i || first + i * STEP < count)
                    visit(held[i], octets[i], notes[i]);
        }
    }

    /* As open(), for the chunks that have a token that reaches the sill. The block first lists
     * those in order, so that its threads share them evenly. That spoils the shortlist. If it finds
     * more than `most` at a time, it stops after so many. */
    template <class Visit>
    RK_DEVICE void sweep(Sill sill, rk_u16 *notes, rk_u32 most, Visit visit) {
        constexpr rk_u32 EACH = SWEEP_ROUND / RK_THREADS;
        const rk_u32 chunks = slice.chunks();
#pragma unroll 1
        for (rk_u32 first = 0; first < chunks; first += SWEEP_ROUND) {
            const rk_u32 own = first + threadIdx.x * EACH;
            rk_u32 marks = 0;
            if (own < chunks) {
                float held[EACH];
#pragma unroll
                for (rk_u32 i = 0; i < EACH; i += 4)
                    *(float4 *)&held[i] = *(const float4 *)&peaks()[own + i];
#pragma unroll
                for (rk_u32 i = 0; i < EACH; i++)
                    marks |=
                        held[i] >= sill.from(slice.first_id + (own + i) * RK_CHUNK) ? 1u << i : 0;
            }
            /* The sum's barrier also ends the reading of the last notes. */
            rk_u32 slot = sum_of_earlier_threads(totals, (rk_u32)__popc(marks));
            const rk_u32 count = warp_sum(lane() < RK_WARPS ? totals[lane()] : 0);
            for (; marks; marks &= marks - 1)
                notes[slot++] = own + __ffs(marks) - 1;
            __syncthreads(); /* the notes are written, and the totals read */
            open(
                lesser(count, most), [&](rk_u32 note) { return notes[note]; },
                [&](const Logits &logits, rk_u32 octet, rk_u32) { visit(logits, octet); });
            if (count > most)
                return;
        }
    }

    RK_DEVICE rk_u32 id_at(rk_u32 octet) const {
        return slice.first_id + octet * RK_OCTET;
    }
};

} // namespace rk
#endif
