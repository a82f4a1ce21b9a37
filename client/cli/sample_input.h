/* The inputs of rankctl sample, gathered from its files and options. */
#ifndef RK_CLI_SAMPLE_INPUT_H
#define RK_CLI_SAMPLE_INPUT_H

#include "client/cli/input.h"
#include "client/cli/options.h"
#include "client/cli/token_list.h"

enum { SAMPLE_LOGITS, SAMPLE_MASK, SAMPLE_SEEDS, SAMPLE_FILE_COUNT };
/* A list is three arrays: its offsets, its tokens, and their values or counts. */
enum {
    SAMPLE_BIAS = SAMPLE_FILE_COUNT,
    SAMPLE_HISTORY = SAMPLE_BIAS + 3,
    SAMPLE_INPUT_COUNT = SAMPLE_HISTORY + 3
};

/* Zero it first. Between measuring and reading, give memory to each array that has a dtype. */
typedef struct sample_input {
    array arrays[SAMPLE_INPUT_COUNT];
    input files[SAMPLE_FILE_COUNT];
    token_list allowed, bias, history;
    uint32_t flags;
} sample_input;

rankd_status sample_input_measure(sample_input *in, const options *opts, rankd_error *error);

/* Sets all of `args` but the outputs, pointing into `in` and `opts`. */
rankd_status sample_input_read(sample_input *in, const options *opts, rankd_sample_args *args,
                               rankd_error *error);

void sample_input_close(sample_input *in);

#endif
