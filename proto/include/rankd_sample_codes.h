/* The flags and the statuses of a sampled row. Includes nothing, so that device code can use it. */
#ifndef RANKD_SAMPLE_CODES_H
#define RANKD_SAMPLE_CODES_H

/* The first four give other engines' distributions. */
enum rankd_sample_flag {
    RANKD_SAMPLE_KEEP_TIES = 1,        /* top_k also keeps every token that equals the k-th */
    RANKD_SAMPLE_MIN_P_LAST = 2,       /* min_p comes after top_p */
    RANKD_SAMPLE_TOP_P_WHOLE = 4,      /* top_p is measured on the unfiltered distribution */
    RANKD_SAMPLE_TEMPERATURE_LAST = 8, /* the filters see temperature 1 */
    RANKD_SAMPLE_FINAL_LOGPROBS = 16,  /* of the distribution drawn from, not of the raw logits */
    RANKD_SAMPLE_ALL_FLAGS = 31,
};

/* X(name, code, text). A row with several faults reports the first of them here. */
#define RANKD_ROW_STATUS_TABLE(X)                                                                \
    X(OK, 0, "success")                                                                          \
    X(BAD_TEMPERATURE, 1, "temperature must be finite and not negative")                         \
    X(BAD_TOP_P, 2, "top_p must be from 0 to 1")                                                 \
    X(BAD_MIN_P, 3, "min_p must be from 0 to 1")                                                 \
    X(BAD_REPETITION, 4, "the repetition penalty must be finite and above 0")                    \
    X(BAD_FREQUENCY, 5, "the frequency penalty must be finite")                                  \
    X(BAD_PRESENCE, 6, "the presence penalty must be finite")                                    \
    X(BAD_FLAGS, 7, "the flags have an unknown bit")                                             \
    X(BAD_BIAS, 8, "the bias needs offsets in range, rising tokens in range, and no NaN")        \
    X(BAD_HISTORY, 9, "the history needs offsets in range, rising tokens in range, counts >= 0") \
    X(NAN, 10, "an allowed token's logit is NaN")                                                \
    X(NOTHING_TO_DRAW, 11, "every token is masked or at -inf")

typedef enum rankd_row_status {
#define RANKD_X(name, code, text) RANKD_ROW_##name = (code),
    RANKD_ROW_STATUS_TABLE(RANKD_X)
#undef RANKD_X
} rankd_row_status;

#endif
