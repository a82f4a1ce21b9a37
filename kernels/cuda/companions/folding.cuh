/* What reduce, scan and group share: their values as a fold, and their rows. */
#ifndef RK_CUDA_FOLDING_CUH
#define RK_CUDA_FOLDING_CUH

#include "kernels/cuda/companions/steps.cuh"
#include "kernels/cuda/device/tree.cuh"
#include "proto/shape.h"

#include <cuda/functional>

namespace rk {

struct Folding {
    const void *values;
    rankd_dtype dtype;
    rankd_reduction reduction;
    rk_u32 length;
    void *results; /* as words */

    bool adds() const {
        return reduction == RANKD_REDUCTION_SUM || reduction == RANKD_REDUCTION_DIFFERENCE;
    }

    /* Then the order matters, and CUB's varies from run to run. */
    bool adds_floats() const {
        return adds() && word_order(dtype).infinity;
    }

    /* These three call `use` with a fold. */

    template <class Use>
    void with_sum_of_floats(Steps &steps, Use use) const {
        if (dtype == RANKD_F64)
            use(Sum<double>{(const double *)values, (double *)results});
        else
            use(Sum<float>{(const float *)as_numbers(steps, values, dtype, length),
                           (float *)results});
    }

    template <class Use>
    void with_fold_of_words(Steps &steps, Use use) const {
        with_word(dtype, [&](auto word) {
            using Word = decltype(word);
            const Word *words = (const Word *)as_words(steps, values, dtype, length);
            if (adds())
                use(Sum<Word>{words, (Word *)results});
            else
                use(Best<Word>{
                    words, (Word *)results, {word_order(dtype, reduction == RANKD_REDUCTION_MIN)}});
        });
    }

    template <class Use>
    void with_fold(Steps &steps, Use use) const {
        if (adds_floats())
            with_sum_of_floats(steps, use);
        else
            with_fold_of_words(steps, use);
    }
};

/* Of the arguments of any of the three. */
template <class Args>
Folding folding_of(Steps &steps, const Args &args, rankd_dtype dtype, rk_u32 result_count,
                   const rk_u64 *count = nullptr) {
    rankd_dtype result_dtype = rankd_reduction_dtype(args.reduction, dtype);
    return {args.values, dtype, args.reduction, (rk_u32)rk_shape_span(&args.shape),
            words_for(steps, args.out_values, result_dtype, result_count, count)};
}

/* A fold as CUB takes it. CUB is tuned for the operators that it knows by name. */

template <class T>
cuda::std::plus<> operator_of(const Sum<T> &) {
    return {};
}

template <class Word>
cuda::maximum<> operator_of(const Best<Word> &) {
    return {};
}

template <class T>
const T *input_of(const Sum<T> &fold) {
    return fold.values;
}

template <class Word>
auto input_of(const Best<Word> &fold) {
    return read_as(fold.take, fold.values);
}

template <class Fold>
struct Put {
    Fold fold;

    RK_DEVICE void operator()(rk_u32 at, typename Fold::Value result) const {
        fold.put(at, result);
    }
};

template <class Fold>
auto output_of(const Fold &fold) {
    return write_by(Put<Fold>{fold});
}

inline rk_u32 *output_of(const Sum<rk_u32> &fold) {
    return fold.results;
}

inline rk_u64 *output_of(const Sum<rk_u64> &fold) {
    return fold.results;
}

/* Calls `use` with an iterator over keys as their plain words, which are equal if the keys are. */
template <class Use>
void with_plain_keys(Steps &steps, const void *keys, rankd_dtype dtype, rk_u32 length, Use use) {
    const void *words = as_words(steps, keys, dtype, length);
    with_word(dtype,
              [&](auto word) { use(read_as(Plain<decltype(word)>{word_order(dtype)}, words)); });
}

/* tree.cu. If the offsets have a fault, there are no rows. */
TreeRows rows_of(Steps &steps, const rankd_shape &shape);
void queue_tree(Steps &steps, const Folding &folding, Wanted wanted, const TreeRows &rows);

/* group.cu. The runs of equal keys, whose number becomes the outcome's first count. */
TreeRows runs_of(Steps &steps, const void *keys, rankd_dtype dtype, rk_u32 length, void *out_words);

} // namespace rk
#endif
