/* A whole row that a team streams through its registers, keeping only the best logit of each chunk.
 * That answers the questions of the usual rows, which have no edits and are greedy, have a small
 * top_k, or take the Gumbel draw: later steps load again only the chunks that matter to them. Where
 * that is not enough, the row is left over for tiles. */
#ifndef RK_CUDA_SAMPLE_STREAM_CUH
#define RK_CUDA_SAMPLE_STREAM_CUH

#include "kernels/cuda/sample/chunks.cuh"
#include "kernels/cuda/sample/rules.cuh"

namespace rk {

template <rk_logit_type TYPE>
class Stream : public Shortlister {
    using Logits = Octet<TYPE>;
    using Batch = typename Slice<TYPE>::Batch;
    static constexpr rk_u32 BATCH = Slice<TYPE>::BATCH;

  public:
    static constexpr bool IS_COMPLETE = false, IS_STEADY = false;
    using Layout = rk_slicing;

    RK_DEVICE Stream(const rk_sample_job &job, rk_u64 row, const rk_slicing &slicing,
                     const Rules &rules, Room &room, float4 *memory, Team &team, Block &block)
        : Shortlister(room, team, block, true), job(job), slicing(slicing), rules(rules), row(row),
          chunks(*(Chunks<TYPE> *)memory), slice(chunks.slice) {}

    /* The first loads need no rules. */
    RK_DEVICE void request() {
        const Slice<TYPE> own(job, row, slicing.chunks, team.rank());
        own.load_batch(requested, 0);
        if (threadIdx.x == 0) {
            chunks.slice = own;
            chunks.room = rk_slice_room(slicing.chunks);
        }
    }

    /* Finds the peaks and `best`, and whatever else the rules will need that one pass can give. Its
     * exchange can carry something else as well.
     *
     * Waiting for another block's rules would leave the memory idle, so until that exchange each
     * block goes by its own reading of them. If the two differ, only the answer is spoilt. */
    template <class Read>
    RK_DEVICE void survey(bool /* is_edited, which a stream never is */, Read also_read) {
        look_ahead(1);   /* it can come while the rules are worked out */
        __syncthreads(); /* the rules and the slice, before they are read */
        const Aims aims = aims_of_row();
        Seen seen;
        if (!rules.status && rules.suits_stream) {
            if (aims.races) {
                look_ahead(2);
                note_lucks();
            }
            seen = look(aims);
        }
        let_next_kernel_start(); /* any sooner, its blocks would be in the way (f32 64 x 151936) */
        note_best(rank_or_fault(seen.own_best));

        /* Beside its best, a warp gives its first best token or the rough weight of its logits. */
        const rk_u32 detail =
            !aims.rough_scale
                ? warp_max(~seen.first_id)
                : __float_as_uint((float)warp_sum((rk_u64)(seen.sum * Weigher::mass_of(1))));
        const auto warps = team.from_every_warp(make_entry(seen.warp_best, detail), also_read);
        Token most = 0;
        for (Token word : warps.words)
            most = greater(most, word);
        most = warp_max(most);
        best = entry_rank<rk_u32>(most);
        top = make_entry(best, ~lesser(id_of(most), job.vocabulary - 1));
        rough_total = add_up(warps, aims_of_row().rough_scale); /* by the rules that all now have */
    }

    RK_DEVICE Token find(rk_u32 id) const {
        return make_token(slice.logit((int)(lesser(id, job.vocabulary - 1) - slice.first_id)), id);
    }

    /* As in Many. */
    template <class IdAt, class Visit>
    RK_DEVICE void look_up(rk_u32 count, IdAt id_at, Visit visit) const {
#pragma unroll 1
        for (rk_u32 i = threadIdx.x; team.rank() == 0 && i < count; i += RK_THREADS)
            if (const rk_u32 id = id_at(i); id < job.vocabulary)
                visit(i, find(id));
    }

    /* As in Many, but it may give up. If too many tokens reach the range, the n-th best of those
     * that were listed is a closer bound, which leaves about n in 256 of them. */
    RK_DEVICE bool gather_best(rk_u32 n, Range range, bool want = true) {
        constexpr rk_u32 TRIES = 12;
#pragma unroll 1
        for (rk_u32 tries = 0; tries < TRIES; tries++) {
            List &list = start_list();
            list_from(range.low, list);
            const Joined joined = join(list);
            if (want || !joined.fits())
                few.fill(joined.token(), lesser(joined.total, Few::CAPACITY));
            if (joined.fits() || !n)
                return joined.fits();
            range.low = few.nth(n, range.low);
        }
        return false;
    }

    RK_DEVICE rk_u32 count(Token cut) {
        rk_u32 count = 0;
        for_each_marked(cut, [&](const Logits &, rk_u32 marks) { count += __popc(marks); });
        return (rk_u32)team.sum(count);
    }

    /* The weight of every token. It starts at the end, which may still be in the cache. */
    RK_DEVICE rk_u64 whole_mass(Weigher weigh) {
        rk_u64 mass = 0;
#pragma unroll 1
        for (rk_u32 batch = slice.batches(); batch-- > 0;) {
            Batch octets;
            slice.load_batch(octets, batch);
            if (batch) /* it can come while this one is weighed */
                prefetch(slice.origin + (batch - 1) * RK_BATCH_BYTES, RK_BATCH_BYTES);
#pragma unroll
            for (rk_u32 i = 0; i < BATCH; i++)
                if (!i || (batch * BATCH + i) * RK_THREADS * RK_OCTET < slice.places)
                    mass += octets[i].sum([&](float logit, rk_u32) { return weigh(logit); });
        }
        return team.sum(mass);
    }

    /* What the survey found, at the scale that it chose. The weigher must be tame. */
    RK_DEVICE rk_u64 rough_whole_mass(Weigher) const {
        return rough_total;
    }

    /* What the survey guessed. */
    RK_DEVICE rk_u64 guess_mass(Weigher) const {
        return rough_total;
    }

    RK_DEVICE rk_u64 rough_mass(Weigher weigh, Token cut) {
        if (cut == KEEP_ALL && rough_total)
            return rough_total;
        float sum = 0;
        for_each_marked(cut, [&](const Logits &logits, rk_u32 marks) {
            sum += logits.sum(
                [&](float logit, rk_u32 i) { return marks >> i & 1 ? weigh.roughly(logit) : 0; });
        });
        return team.sum((rk_u64)(sum * Weigher::mass_of(1)));
    }

    RK_DEVICE rk_u64 rough_error(rk_u64 total) const {
        const rk_u32 steps =
            slicing.chunks * CHUNK_OCTETS / RK_THREADS + slicing.chunks / SWEEP_ROUND + 4;
        return rk::rough_error(total, steps, job.vocabulary);
    }

    /* As in Many, but it gives up on a crowd. */
    RK_DEVICE bool list_hopefuls(const Hurdle &hurdle, Token cut, List &list) {
        struct Note {
            rk_u32 chunk;
            float hurdle;
        } *notes = (Note *)room.notes;
        constexpr rk_u32 MOST = sizeof room.notes / sizeof(Note);
        const Sill sill(cut);
#pragma unroll 4
        for (rk_u32 chunk = threadIdx.x; chunk < slice.chunks(); chunk += RK_THREADS) {
            /* Trying a token against the hurdle of the chunk's other group only makes work. */
            const rk_u32 luck = lesser(chunks.lucks()[chunk], chunks.lucks()[chunk + straddles()]);
            const float own = fmaxf(hurdle(__uint_as_float(luck << 16)), sill.least);
            if (chunks.peaks()[chunk] >= own)
                notes[lesser(atomicAdd(&room.note_count, 1), MOST - 1)] = {chunk, own};
        }
        __syncthreads(); /* the notes, before they are read */
        const rk_u32 count = room.note_count;
        chunks.open(
            count <= MOST ? count : 0, [&](rk_u32 note) { return notes[note].chunk; },
            [&](const Logits &logits, rk_u32 octet, rk_u32 note) {
                const rk_u32 first_id = chunks.id_at(octet);
                add(list, logits, first_id,
                    logits.marks_from(notes[note].hurdle) & sill.marks(logits, first_id));
            });
        return count <= MOST;
    }

  private:
    const rk_sample_job &job;
    const rk_slicing &slicing;
    const Rules &rules;
    const rk_u64 row;
    Chunks<TYPE> &chunks;
    const Slice<TYPE> &slice;
    Batch requested;
    rk_u64 rough_total; /* of the row, at the scale that the survey chose, or 0 */

    /* What the first pass should find besides the peaks. A scale of 0 asks for nothing. */
    struct Aims {
        bool names_top, races;
        bool guesses; /* the weight only sets a race's first bar, so it may be far off */
        float rough_scale;
    };

    struct Seen {
        float own_best = -RK_INFINITY;
        rk_u32 warp_best = 0;  /* a rank */
        rk_u32 first_id = ~0u; /* of this thread's first logit that is the warp's best */
        float sum = 0;         /* the rough weight of this thread's logits, over 2^base_of() */
    };

    RK_DEVICE rk_u16 *notes() const {
        return (rk_u16 *)room.notes;
    }

    RK_DEVICE Aims aims_of_row() const {
        const bool is_greedy = rules.given.temperature == 0, races = rules.suits_race;
        const bool is_cut_early = (rules.k != 0) | rules.has_min_p();
        const bool weighs = !is_greedy & (is_cut_early ? rules.measures_whole_row : races);
        const float scale = races ? rules.final_scale : rules.filter_scale;
        return {is_greedy, races, weighs && rules.given.top_p == 1, weighs ? scale : 0};
    }

    /* Whether a chunk has the end of one group and the start of the next. */
    RK_DEVICE rk_u32 straddles() const {
        return slice.first_id % RK_CHUNK != 0;
    }

    RK_DEVICE void note_lucks() const {
        static_assert(Lucks::words_for(RK_STREAM_CHUNKS * RK_CHUNK) <= NOTES, "sections fit");
        const int first = (int)slice.first_id >> 5;
        Lucks(rules.given)
            .for_each<2>(first, first + slice.chunks() + straddles(), room.notes,
                         [&](int group, float least) {
                             chunks.lucks()[group - first] = __float_as_uint(least) >> 16;
                         });
    }

    /* log2 of the unit that a warp with this best keeps its rough sums in. */
    static RK_DEVICE float base_of(rk_u32 rank, float scale) {
        return fmaxf(-Weigher::TAME_LEVEL,
                     rk_multiply(score_of_rank(greater(rank, LEAST_FINITE_RANK)), scale));
    }

    /* The row's rough weight from its warps', or 0 without a scale. */
    RK_DEVICE rk_u64 add_up(const Team::WarpWords &warps, float scale) const {
        if (!scale)
            return 0;
        rk_u64 sum = 0;
        for (Token word : warps.words) {
            const float base = base_of(entry_rank<rk_u32>(word), scale);
            const float unit = rough_exp2(fmaf(-score_of_rank(best), scale, base));
            sum += (rk_u64)(__uint_as_float((rk_u32)word) * unit);
        }
        return warp_sum(sum);
    }

    /* Prefetches a batch once the requested one has come. Any sooner it would delay that, and the
     * parameters, so the test of a logit is there only to wait for it. */
    RK_DEVICE void look_ahead(rk_u32 batch) const {
        if (threadIdx.x == 0 && !isnan(requested[0][0]))
            slice.prefetch(batch);
    }

    RK_DEVICE Seen look(Aims aims) {
        Seen seen;
        Batch &octets = requested;
#pragma unroll 1
        for (rk_u32 batch = 0;;) {
            if (slicing.looks_ahead)
                look_ahead(batch + 2);
            float peaks[BATCH], peak = -RK_INFINITY;
#pragma unroll
            for (rk_u32 i = 0; i < BATCH; i++) {
                float most = peaks[i] = octets[i].peak();
                peak = max_or_nan(peak, most);
#pragma unroll
                for (rk_u32 step = 1; step < CHUNK_OCTETS; step *= 2)
                    most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, step));
                if (lane() % CHUNK_OCTETS == 0)
                    chunks.peaks()[slice.dealt(batch, i) / CHUNK_OCTETS] = most;
            }
            seen.own_best = max_or_nan(seen.own_best, peak);

            const rk_u32 rank = rank_or_fault(peak), warp_best = warp_max(rank);
            if (warp_best > seen.warp_best) {
                if (aims.names_top)
                    seen.first_id = rank == warp_best ? first_at(octets, peaks, batch, peak) : ~0u;
                else
                    seen.sum *= rough_exp2(base_of(seen.warp_best, aims.rough_scale) -
                                           base_of(warp_best, aims.rough_scale));
                seen.warp_best = warp_best;
            }
            if (aims.rough_scale) {
                const float base = base_of(seen.warp_best, aims.rough_scale);
                auto weight = [&](float logit, rk_u32 = 0) {
                    return rough_exp2(fmaf(logit, aims.rough_scale, -base));
                };
                if (aims.guesses) {
#pragma unroll
                    for (rk_u32 i = 0; i < BATCH; i++)
                        seen.sum +=
                            guess_weight(weight, peaks[i], octets[i][0], octets[i][1], RK_OCTET);
                } else {
#pragma unroll
                    for (const Logits &logits : octets)
                        seen.sum += logits.sum(weight);
                }
            }
            if (++batch >= slice.batches())
                return seen;
            slice.load_batch(octets, batch);
        }
    }

    /* The id of this thread's first logit in a batch that equals `peak`. */
    RK_DEVICE rk_u32 first_at(const Batch &octets, const float (&peaks)[BATCH], rk_u32 batch,
                              float peak) const {
        Logits logits = octets[BATCH - 1];
        rk_u32 which = BATCH - 1;
#pragma unroll
        for (rk_u32 i = BATCH - 1; i-- > 0;) {
            if (peaks[i] == peak) {
                logits = octets[i];
                which = i;
            }
        }
        return chunks.id_at(slice.dealt(batch, which)) + logits.place_of(peak);
    }

    /* Adds an octet's marked tokens to the list. */
    static RK_DEVICE void add(List &list, const Logits &logits, rk_u32 first_id, rk_u32 marks) {
        rk_u32 slot = marks ? atomicAdd(&list.count, __popc(marks)) : 0;
        for (; marks && slot < Few::CAPACITY; marks &= marks - 1) {
            const rk_u32 i = __ffs(marks) - 1;
            list.tokens[slot++] = make_token(logits.pick(i), first_id + i);
        }
    }

    /* Lists the tokens that reach the cut. Each chunk that is opened has one, so it opens no more
     * than it takes to overflow the list. */
    RK_DEVICE void list_from(Token cut, List &list) {
        const Sill sill(cut);
        chunks.sweep(sill, notes(), Few::CAPACITY + 1, [&](const Logits &logits, rk_u32 octet) {
            add(list, logits, chunks.id_at(octet), sill.marks(logits, chunks.id_at(octet)));
        });
    }

    /* Calls visit(logits, marks) for this thread's share of the octets that have tokens that reach
     * the cut, which are marked. */
    template <class Visit>
    RK_DEVICE void for_each_marked(Token cut, Visit visit) {
        const Sill sill(cut);
        chunks.sweep(sill, notes(), SWEEP_ROUND, [&](const Logits &logits, rk_u32 octet) {
            visit(logits, sill.marks(logits, chunks.id_at(octet)));
        });
    }
};

} // namespace rk
#endif
