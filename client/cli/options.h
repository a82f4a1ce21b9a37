/* rankctl's options: one table from which they are parsed and described. */
#ifndef RK_CLI_OPTIONS_H
#define RK_CLI_OPTIONS_H

#include "client/cli/formats/cell.h"
#include "client/cli/formats/format.h"
#include "client/cli/formats/text.h"

typedef enum option_id {
    OPTION_K,
    OPTION_SMALLEST,
    OPTION_DESCENDING,
    OPTION_BY,
    OPTION_OUTPUT,
    OPTION_INDICES,
    OPTION_DETERMINISM,
    OPTION_TIE_BREAK,
    OPTION_ORDERING,
    OPTION_TEMPERATURE,
    OPTION_TOP_K,
    OPTION_TOP_P,
    OPTION_MIN_P,
    OPTION_SEED,
    OPTION_SEEDS,
    OPTION_POSITION,
    OPTION_ALLOWED_TOKENS,
    OPTION_MASK,
    OPTION_BIAS,
    OPTION_PROMPT,
    OPTION_HISTORY,
    OPTION_REPETITION,
    OPTION_FREQUENCY,
    OPTION_PRESENCE,
    OPTION_DRAW,
    OPTION_KEEP_TIES,
    OPTION_MIN_P_LAST,
    OPTION_TOP_P_WHOLE,
    OPTION_TEMPERATURE_LAST,
    OPTION_LOGPROBS,
    OPTION_FINAL_LOGPROBS,
    OPTION_TEMPERED_LOGPROBS,
    OPTION_RANK_TIES,
    OPTION_OUT_SEEDS,
    OPTION_OUT_FILTERED_LOGITS,
    OPTION_OUT_PROBABILITIES,
    OPTION_OUT_LOGPROBS,
    OPTION_OUT_TOP_TOKENS,
    OPTION_OUT_TOP_LOGPROBS,
    OPTION_DTYPE,
    OPTION_FORMAT,
    OPTION_HEADER,
    OPTION_NO_HEADER,
    OPTION_UNIQUE,
    OPTION_SEPARATOR,
    OPTION_NO_QUOTES,
    OPTION_SKIP,
    OPTION_DECIMAL,
    OPTION_NULL_WORDS,
    OPTION_ROUND,
    OPTION_OUTPUT_FORMAT,
    OPTION_MEMORY,
    OPTION_TEMP_DIR,
    OPTION_KEYS,
    OPTION_ENGINE,
    OPTION_JSON,
    OPTION_WATCH,
    OPTION_INTERVAL,
    OPTION_ADDRESS,
    OPTION_TIMEOUT,
    OPTION_TLS_CA,
    OPTION_TLS_CERT,
    OPTION_TLS_KEY,
    OPTION_TLS_SERVER_NAME,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
} option_id;

typedef unsigned __int128 option_set;

#define OPTION(name) ((option_set)1 << OPTION_##name)
#define OPTIONS_HEADER (OPTION(HEADER) | OPTION(NO_HEADER))
/* Each of these is a range of consecutive options. */
#define OPTIONS_GLOBAL (2 * OPTION(VERSION) - OPTION(ADDRESS))
#define OPTIONS_TLS (2 * OPTION(TLS_SERVER_NAME) - OPTION(TLS_CA))
#define OPTIONS_TABLE (2 * OPTION(NULL_WORDS) - OPTION(UNIQUE))
#define OPTIONS_SAMPLING (2 * OPTION(OUT_TOP_LOGPROBS) - OPTION(TEMPERATURE))

/* A field is zero if its option was not given. The strings are those of argv. */
typedef struct options {
    option_set given;
    char **operands; /* the command's name, then its files */
    int operand_count;
    const char *address, *output, *indices, *by, *temp_dir;
    const char *tls_ca, *tls_cert, *tls_key, *tls_server_name;
    uint64_t k, keys, memory_bytes, timeout_us, interval_us;
    rankd_dtype dtype;
    file_format format, output_format;
    rankd_engine engine;
    rankd_determinism determinism;
    rankd_tie_break tie_break;
    rankd_ordering ordering;
    enum { DRAW_CDF, DRAW_GUMBEL } draw;

    char separator;
    uint64_t skip_lines;
    decimal_mark decimal;
    const char *null_words;

    float temperature, top_p, min_p, repetition, frequency, presence;
    int64_t top_k;
    uint64_t seed, position, logprobs;
    const char *allowed_tokens, *bias, *prompt, *history;
    const char *seeds, *mask, *out_seeds, *out_logprobs, *out_top_tokens, *out_top_logprobs;
    const char *out_filtered_logits, *out_probabilities;
} options;

/* Options may stand before or after the operands. Reorders argv. */
rankd_status options_parse(int argc, char **argv, options *parsed, rankd_error *error);

/* Refuses any option that `command` does not take. */
rankd_status options_restrict(const options *parsed, option_set allowed, const char *command,
                              rankd_error *error);

/* What --header and --no-header say. */
text_header options_header(const options *parsed);

void options_print_help(option_set shown);

/* "cuda" or "cpu", as --engine spells it. */
const char *options_engine_name(rankd_engine engine);

#endif
