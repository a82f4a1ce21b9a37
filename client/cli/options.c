/* rankctl's options: one table from which they are parsed and described. */
#include "client/cli/options.h"

#include "client/cli/formats/number.h"
#include "proto/base/error.h"
#include "proto/base/quantity.h"
#include "proto/base/size.h"

#include <getopt.h>
#include <rankd.tables.h>

/* The words that an option takes, each at the index of the enumerator that it stands for. */
enum { MAX_CHOICES = 16, CHOICES_TEXT_BYTES = 128 };
typedef const char *const choices[MAX_CHOICES];

static choices dtypes = {
#define X(name, code, spelling, bytes) [code] = (spelling),
    RANKD_DTYPE_TABLE(X)
#undef X
};
static choices formats = {[FORMAT_NPY] = "npy", "raw", "text", "csv", "tsv", "lines"};
static choices output_formats = {[FORMAT_NPY] = "npy", "raw", "text"};
static choices decimals = {[DECIMAL_POINT] = "point", "comma"};
static choices engines = {[RANKD_ENGINE_AUTO] = "auto", "cuda", "cpu"};
static choices draws = {[DRAW_CDF] = "cdf", "gumbel"};
static choices determinisms = RK_DETERMINISM_NAMES;
static choices tie_breaks = RK_TIE_BREAK_NAMES;
static choices orderings = RK_ORDERING_NAMES;

typedef enum value_kind {
    VALUE_NONE,
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_SEPARATOR,
    VALUE_COUNT,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TIME,
    VALUE_MEMORY,
    VALUE_CHOICE
} value_kind;

typedef struct option_row {
    const char *name;
    const char *help;
    const char *placeholder;
    size_t field; /* its offset in `options` */
    const char *const *choices;
    value_kind kind;
    char letter;
} option_row;

#define VALUE(how, shown, member) \
    .kind = VALUE_##how, .placeholder = (shown), .field = offsetof(options, member)
#define CHOICE(shown, member, words) VALUE(CHOICE, shown, member), .choices = (words)

static const option_row table[OPTION_COUNT] = {
    [OPTION_K] = {"k", "how many to take from each row", VALUE(COUNT, "K", k), .letter = 'k'},
    [OPTION_SMALLEST] = {"smallest", .help = "take the smallest keys, not the largest"},
    [OPTION_DESCENDING] = {"descending", .help = "put the largest key first"},
    [OPTION_BY] = {"by", "the columns or fields to order by, such as 'price desc, name'",
                   VALUE(TEXT, "FIELDS", by)},
    [OPTION_OUTPUT] = {"output", "write the keys, rows or tokens here, instead of printing",
                       VALUE(TEXT, "FILE", output), .letter = 'o'},
    [OPTION_INDICES] = {"indices", "write where in its row each key was, from 0, as i64",
                        VALUE(TEXT, "FILE", indices)},
    [OPTION_DETERMINISM] = {"determinism", "how repeatable the result must be; needs --tie-break",
                            CHOICE("WORD", determinism, determinisms)},
    [OPTION_TIE_BREAK] = {"tie-break", "which keys win a tie; needs --determinism",
                          CHOICE("WORD", tie_break, tie_breaks)},
    [OPTION_ORDERING] = {"ordering", "the order in which the results must come",
                         CHOICE("WORD", ordering, orderings)},
    [OPTION_TEMPERATURE] = {"temperature",
                            "divides the logits; by default 1, and 0 takes the best token",
                            VALUE(REAL, "T", temperature)},
    [OPTION_TOP_K] = {"top-k", "keep the K best tokens; 0 or less keeps all",
                      VALUE(INTEGER, "K", top_k)},
    [OPTION_TOP_P] = {"top-p", "keep the fewest best tokens whose probability reaches P",
                      VALUE(REAL, "P", top_p)},
    [OPTION_MIN_P] = {"min-p", "keep tokens at least P times as likely as the best",
                      VALUE(REAL, "P", min_p)},
    [OPTION_SEED] = {"seed", "the seed of every row; by default each gets a fresh one",
                     VALUE(COUNT, "SEED", seed)},
    [OPTION_SEEDS] = {"seeds", "one seed for each row", VALUE(TEXT, "FILE", seeds)},
    [OPTION_POSITION] = {"position", "which of the seed's random numbers to use; by default 0",
                         VALUE(COUNT, "N", position)},
    [OPTION_ALLOWED_TOKENS] = {"allowed-tokens", "draw only from these, such as 5,9,12",
                               VALUE(LIST, "LIST", allowed_tokens)},
    [OPTION_MASK] = {"mask", "i32 words; bit t % 32 of word t / 32 allows token t",
                     VALUE(TEXT, "FILE", mask)},
    [OPTION_BIAS] = {"bias", "add to logits, such as 5=2.5,9=-inf", VALUE(LIST, "LIST", bias)},
    [OPTION_PROMPT] = {"prompt", "the prompt's tokens, for the repetition penalty",
                       VALUE(LIST, "LIST", prompt)},
    [OPTION_HISTORY] = {"history", "the tokens generated so far, for the three penalties",
                        VALUE(LIST, "LIST", history)},
    [OPTION_REPETITION] = {"repetition-penalty",
                           "divides a positive logit and multiplies a negative one",
                           VALUE(REAL, "X", repetition)},
    [OPTION_FREQUENCY] = {"frequency-penalty",
                          "subtracted for each time that a token was generated",
                          VALUE(REAL, "X", frequency)},
    [OPTION_PRESENCE] = {"presence-penalty", "subtracted once from a token that was generated",
                         VALUE(REAL, "X", presence)},
    [OPTION_DRAW] = {"draw",
                     "with gumbel, a seed's token seldom changes when the logits do slightly",
                     CHOICE("WORD", draw, draws)},
    [OPTION_KEEP_TIES] = {"keep-ties", .help = "--top-k also keeps the tokens that equal the K-th"},
    [OPTION_MIN_P_LAST] = {"min-p-last", .help = "apply --min-p after --top-p"},
    [OPTION_TOP_P_WHOLE] = {"top-p-whole",
                            .help = "measure --top-p on the unfiltered distribution"},
    [OPTION_TEMPERATURE_LAST] = {"temperature-last",
                                 .help = "apply the temperature after the filters"},
    [OPTION_LOGPROBS] = {"logprobs", "also give each row's N best tokens and log-probabilities",
                         VALUE(COUNT, "N", logprobs)},
    [OPTION_FINAL_LOGPROBS] =
        {"final-logprobs",
         .help = "give log-probabilities after the filters, not of the raw logits"},
    [OPTION_TEMPERED_LOGPROBS] =
        {"tempered-logprobs",
         .help = "give log-probabilities after the temperature, before the filters"},
    [OPTION_RANK_TIES] = {"rank-ties",
                          .help = "a rank counts every token that is at least as good"},
    [OPTION_OUT_SEEDS] = {"out-seeds", "write each row's seed, as u64",
                          VALUE(TEXT, "FILE", out_seeds)},
    [OPTION_OUT_FILTERED_LOGITS] = {"out-filtered-logits",
                                    "write the logits that the filters leave, as f32",
                                    VALUE(TEXT, "FILE", out_filtered_logits)},
    [OPTION_OUT_PROBABILITIES] = {"out-probabilities",
                                  "write each token's chance of being drawn, as f32",
                                  VALUE(TEXT, "FILE", out_probabilities)},
    [OPTION_OUT_LOGPROBS] = {"out-logprobs", "write each drawn token's log-probability, as f32",
                             VALUE(TEXT, "FILE", out_logprobs)},
    [OPTION_OUT_TOP_TOKENS] = {"out-top-tokens", "write the tokens of --logprobs, as i64",
                               VALUE(TEXT, "FILE", out_top_tokens)},
    [OPTION_OUT_TOP_LOGPROBS] = {"out-top-logprobs", "write their log-probabilities, as f32",
                                 VALUE(TEXT, "FILE", out_top_logprobs)},
    [OPTION_DTYPE] = {"dtype", "the keys' type; raw input needs it", CHOICE("TYPE", dtype, dtypes)},
    [OPTION_FORMAT] = {"format", "the input's format; by default from its content and name",
                       CHOICE("FORMAT", format, formats)},
    [OPTION_HEADER] = {"header",
                       .help = "the first line of text is a header, even if it is a number"},
    [OPTION_NO_HEADER] = {"no-header", .help = "the first line of text is not a header"},
    [OPTION_UNIQUE] = {"unique", .help = "of rows with equal keys, keep only the first"},
    [OPTION_SEPARATOR] =
        {"separator",
         "what separates the cells, such as ';' or tab; by default from the first rows",
         VALUE(SEPARATOR, "CHAR", separator)},
    [OPTION_NO_QUOTES] = {"no-quotes",
                          .help = "a quotation mark in a cell is an ordinary character"},
    [OPTION_SKIP] = {"skip", "keep so many lines, such as a title, above the header",
                     VALUE(COUNT, "N", skip_lines)},
    [OPTION_DECIMAL] = {"decimal", "the decimal mark in cells; it also allows grouped digits",
                        CHOICE("MARK", decimal, decimals)},
    [OPTION_NULL_WORDS] = {"null", "cells that count as empty, such as NA,null",
                           VALUE(LIST, "LIST", null_words)},
    [OPTION_ROUND] = {"round",
                      .help = "treat numbers in text as equal if they round to the same key"},
    [OPTION_OUTPUT_FORMAT] = {"output-format",
                              "the outputs' format; by default from their names or the input",
                              CHOICE("FORMAT", output_format, output_formats)},
    [OPTION_MEMORY] = {"memory",
                       "work in pieces that fit in this; by default half of the usable RAM",
                       VALUE(MEMORY, "SIZE", memory_bytes)},
    [OPTION_TEMP_DIR] = {"temp-dir", "for temporary files; by default the output's folder",
                         VALUE(TEXT, "FOLDER", temp_dir)},
    [OPTION_KEYS] = {"keys", "how many keys to sort; by default 2^24", VALUE(COUNT, "N", keys)},
    [OPTION_ENGINE] = {"engine", "which engine does the work", CHOICE("ENGINE", engine, engines)},
    [OPTION_JSON] = {"json", .help = "print one JSON object a line"},
    [OPTION_WATCH] = {"watch", .help = "keep updating, and show the rates since the last update"},
    [OPTION_INTERVAL] = {"interval", "the time between updates; by default 1s",
                         VALUE(TIME, "TIME", interval_us)},
    [OPTION_ADDRESS] = {"address", "unix:PATH or tls://HOST:PORT; by default $RANKD_ADDRESS",
                        VALUE(TEXT, "ADDRESS", address)},
    [OPTION_TIMEOUT] = {"timeout", "for connecting and for each request, such as 2.5, 30s or 50ms",
                        VALUE(TIME, "TIME", timeout_us)},
    [OPTION_TLS_CA] = {"tls-ca", "trusted authorities; by default $RANKD_TLS_CA, then the system's",
                       VALUE(TEXT, "FILE", tls_ca)},
    [OPTION_TLS_CERT] = {"tls-cert", "this client's certificate; by default $RANKD_TLS_CERT",
                         VALUE(TEXT, "FILE", tls_cert)},
    [OPTION_TLS_KEY] = {"tls-key", "this client's key; by default $RANKD_TLS_KEY",
                        VALUE(TEXT, "FILE", tls_key)},
    [OPTION_TLS_SERVER_NAME] = {"tls-server-name",
                                "what the daemon's certificate must name; by default HOST",
                                VALUE(TEXT, "NAME", tls_server_name)},
    [OPTION_HELP] = {"help", "show this help", .letter = 'h'},
    [OPTION_VERSION] = {"version", .help = "show rankctl's version"},
};

const char *options_engine_name(rankd_engine engine) {
    return (size_t)engine < MAX_CHOICES && engines[engine] ? engines[engine] : "unknown";
}

static const char *dashes(const option_row *row) {
    return row->name[1] ? "--" : "-";
}

static const char *list_choices(const option_row *row, char text[CHOICES_TEXT_BYTES]) {
    char *end = text;
    for (size_t i = 0; i < MAX_CHOICES; i++)
        if (row->choices[i])
            end += sprintf(end, "%s%s", end == text ? "" : ", ", row->choices[i]);
    return text;
}

static bool parse_choice(const option_row *row, const char *text, unsigned *value) {
    for (*value = 0; *value < MAX_CHOICES; ++*value)
        if (row->choices[*value] && strcmp(text, row->choices[*value]) == 0)
            return true;
    return false;
}

static bool parse_number(const char *text, rankd_dtype dtype, void *value) {
    number n;
    return number_scan(span_of(text), &n) && number_store(&n, dtype, value);
}

static rankd_status store(const option_row *row, const char *text, options *parsed,
                          rankd_error *error) {
    void *field = (char *)parsed + row->field;
    char words[CHOICES_TEXT_BYTES];
    const char *expected = NULL;
    switch (row->kind) {
    case VALUE_NONE:
        break;
    case VALUE_TEXT:
        *(const char **)field = text;
        expected = *text ? NULL : "a name";
        break;
    case VALUE_LIST:
        *(const char **)field = text;
        break;
    case VALUE_SEPARATOR:
        text = strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0 ? "\t" : text;
        *(char *)field = text[0];
        if (strlen(text) != 1 || strchr("\"\r\n", text[0]))
            expected = "tab, or one ASCII character that is not a quote or a line break";
        break;
    case VALUE_COUNT:
        expected = parse_number(text, RANKD_U64, field) ? NULL : "a whole number, 0 or more";
        break;
    case VALUE_INTEGER:
        expected = parse_number(text, RANKD_I64, field) ? NULL : "a whole number";
        break;
    case VALUE_REAL:
        expected = parse_number(text, RANKD_F32, field) ? NULL : "a number, such as 0.9";
        break;
    case VALUE_TIME:
        if (!rk_duration_parse(text, RK_US_PER_S, field) || !*(uint64_t *)field)
            expected = "seconds above 0, or a time such as " RK_DURATION_EXAMPLES;
        break;
    case VALUE_MEMORY:
        if (!rk_quantity_parse(text, true, field) || *(uint64_t *)field < RK_MIB(1))
            expected = "a size of 1M or more, such as 512M or 4G";
        break;
    case VALUE_CHOICE:
        expected = parse_choice(row, text, field) ? NULL : list_choices(row, words);
        break;
    }
    if (expected)
        return rk_invalid(error, "%s%s is \"%s\"; give %s%s", dashes(row), row->name, text,
                          row->choices ? "one of " : "", expected);
    return RANKD_OK;
}

/* What getopt_long() returns for an option. */
static int code_of(option_id id) {
    return table[id].letter ? table[id].letter : 256 + (int)id;
}

static option_id id_of(int code) {
    option_id id = 0;
    while (id < OPTION_COUNT && code_of(id) != code)
        id++;
    return id;
}

static rankd_status refuse(const char *argument, rankd_error *error) {
    option_id id = id_of(optopt);
    if (id < OPTION_COUNT)
        return rk_invalid(error, "%s%s %s", dashes(&table[id]), table[id].name,
                          table[id].kind ? "needs a value" : "takes no value");
    if (optopt)
        return rk_invalid(error, "there is no option -%c", optopt);
    return rk_invalid(error, "there is no option %s", argument);
}

rankd_status options_parse(int argc, char **argv, options *parsed, rankd_error *error) {
    /* --tie_break, as the contract spells it, is accepted too. */
    struct option names[OPTION_COUNT + 2] = {
        [OPTION_COUNT] = {"tie_break", required_argument, NULL, code_of(OPTION_TIE_BREAK)}};
    char letters[2 * OPTION_COUNT + 1] = "", *end = letters;
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const option_row *row = &table[id];
        names[id] = (struct option){row->name, row->kind ? required_argument : no_argument, NULL,
                                    code_of(id)};
        if (row->letter)
            end += sprintf(end, "%c%s", row->letter, row->kind ? ":" : "");
    }

    *parsed = (options){0};
    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        option_id id = id_of(code);
        if (id == OPTION_COUNT)
            return refuse(argv[optind - 1], error);
        if (store(&table[id], optarg, parsed, error))
            return RANKD_INVALID_ARGUMENT;
        parsed->given |= (option_set)1 << id;
    }
    parsed->operands = argv + optind;
    parsed->operand_count = argc - optind;
    return RANKD_OK;
}

rankd_status options_restrict(const options *parsed, option_set allowed, const char *command,
                              rankd_error *error) {
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if ((parsed->given & ~allowed) >> id & 1)
            return rk_invalid(error, "%s does not take %s%s", command, dashes(&table[id]),
                              table[id].name);
    return RANKD_OK;
}

text_header options_header(const options *parsed) {
    return parsed->given & OPTION(HEADER)      ? HEADER_PRESENT
           : parsed->given & OPTION(NO_HEADER) ? HEADER_ABSENT
                                               : HEADER_IF_NAME;
}

void options_print_help(option_set shown) {
    enum { HELP_COLUMN = 27 };
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const option_row *row = &table[id];
        if (!(shown >> id & 1))
            continue;
        int column = printf("  ");
        if (row->letter && row->name[1])
            column += printf("-%c, ", row->letter);
        column += printf("%s%s %s", dashes(row), row->name, row->kind ? row->placeholder : "");
        printf("%*s%s\n", HELP_COLUMN - column, "", row->help);
        char words[CHOICES_TEXT_BYTES];
        if (row->choices)
            printf("%*s(%s)\n", HELP_COLUMN, "", list_choices(row, words));
    }
}
