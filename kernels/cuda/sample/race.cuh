/* The Gumbel draw from a whole row. It works out the noise of only the few tokens whose group is
 * lucky enough, and under top_p it does without finding where the survivors end. */
#ifndef RK_CUDA_SAMPLE_RACE_CUH
#define RK_CUDA_SAMPLE_RACE_CUH

#include "kernels/cuda/sample/shortlister.cuh"

namespace rk {

/* Every entrant that reaches a bar, one to a thread of the team, and perhaps some that do not. */
template <class Row>
class Field {
  public:
    RK_DEVICE Field(Row &row, Weigher weigh, const rk_sampling &given)
        : row(row), weigh(weigh), given(given) {}

    /* The winner among the tokens that reach the cut, whose rough weight is `mass`; or 0 if too
     * many come close. The cut must not fall from one call to the next. */
    RK_DEVICE Token winner(Token cut, rk_u64 mass) {
        /* So many entrants should reach the bar, and 32 times as many tokens be worked out. Fewer
         * leave the field empty more often (bf16 256 x 128256). */
        constexpr float EXPECTED = 6.5F;
        constexpr rk_u32 TRIES = 8;
        /* The bar moves by steps, which halve once it has been both too high and too low. */
        float step = 1;
        bool was_crowded = false, was_short = false;
#pragma unroll 1
        for (rk_u32 tries = 0; tries < TRIES; tries++) {
            const bool is_first = bar == RK_INFINITY;
            const Token leader = is_first ? 0 : row.team.max(token >= cut || !token ? entrant : 0);
            if (leader == CROWDED) {
                step /= was_short ? 2 : 1;
                bar += step;
                was_crowded = true;
            } else {
                const float lead = leader ? score_of(leader) : -RK_INFINITY;
                if (lead >= bar)
                    return leader;
                const float usual = rough_log2(mass * (RK_LN_2 / EXPECTED)) - RK_WEIGHT_BITS;
                step /= was_crowded ? 2 : 1;
                bar = fmaxf(lead, was_crowded ? bar - step : fminf(bar - step, usual));
                was_short = !is_first;
            }
            enter(cut);
        }
        return 0;
    }

  private:
    static constexpr Token CROWDED = ~Token{};

    Row &row;
    const Weigher weigh;
    const rk_sampling &given;
    float bar = RK_INFINITY;
    Token token = 0, entrant = 0;

    RK_DEVICE void enter(Token cut) {
        List &list = row.start_list();
        const bool saw_all = row.list_hopefuls(Hurdle(weigh, bar), cut, list);
        __syncthreads(); /* the list, before it is read */
        const bool fits = saw_all && list.count <= Few::CAPACITY;
        token = fits && threadIdx.x < list.count ? list.tokens[threadIdx.x] : 0;
        entrant = !fits ? CROWDED : token ? entrant_of(token, weigh, given) : 0;
    }
};

/* The winner among the tokens that reach the cut and that top_p keeps. A token is kept if those
 * ahead of it weigh less than is needed. If the winner is not, nor is any token behind it, and the
 * same noise picks another among those ahead.
 *
 * Returns 0 if rough sums cannot tell, or in a few other rare cases. Unless `needs_score`, only the
 * token's id is right. */
template <class Row>
RK_DEVICE Token race_whole_row(Row &row, Weigher weigh, Token cut, const rk_sampling &given,
                               bool needs_score) {
    constexpr rk_u32 MOST_ROUNDS = 10; /* the mean is 1 - ln(top_p) */
    if (!weigh.is_tame())
        return 0;
    Field<Row> field(row, weigh, given);
    rk_u64 total = 0;
#pragma unroll 1
    for (rk_u32 round = 0; round < MOST_ROUNDS; round++) {
        /* Without top_p the weight only sets the bar, and a bad guess costs only another try. */
        const rk_u64 ahead = given.top_p == 1 && cut == KEEP_ALL ? row.guess_mass(weigh)
                                                                 : row.rough_mass(weigh, cut);
        total = round ? total : ahead;
        if (round) {
            const rk_u64 needed = rk_mass_needed(given.top_p, total),
                         error = row.rough_error(total);
            if (ahead + error < needed)
                return cut - 1;
            if (ahead < needed + error)
                break;
        }
        const Token entrant = field.winner(cut, ahead);
        if (!entrant || (given.top_p == 1 && !needs_score))
            return entrant;
        const Token winner = row.find(id_of(entrant));
        if (given.top_p == 1)
            return winner;
        cut = winner + 1;
    }
    return 0;
}

} // namespace rk
#endif
