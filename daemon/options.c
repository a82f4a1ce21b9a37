/* The daemon's options: one table gives the flags, their checks and the help text. */
#include "daemon/options.h"

#include "proto/address.h"
#include "proto/error.h"
#include "proto/quantity.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>

typedef enum option_kind { FLAG, ADDRESS, ENGINE, COUNT, SIZE, SECONDS, MS } option_kind;

static const char *const placeholders[] = {
    [FLAG] = "",     [ADDRESS] = "ADDRESS", [ENGINE] = "ENGINE", [COUNT] = "N",
    [SIZE] = "SIZE", [SECONDS] = "SECONDS", [MS] = "MS"};

typedef struct option_row {
    const char *name;
    option_kind kind;
    size_t field;
    uint64_t initial, least, most; /* for numbers; a default of 0 is one that `help` explains */
    const char *help;
} option_row;

#define FIELD(member) offsetof(rk_options, member)
#define LIMIT(field, name, kind, initial, least, most, help) \
    {name, kind, FIELD(limits.field), initial, least, most, "limit on " help},

static const option_row table[] = {
    {"listen", ADDRESS, FIELD(listen), 0, 0, 0,
     "unix:PATH; may be repeated (default " RANKD_DEFAULT_ADDRESS ")"},
    {"engine", ENGINE, FIELD(engine), 0, 0, 0,
     "auto: the GPUs, if any, and the CPU; cuda: GPUs or fail; cpu (default auto)"},
    {"cpu-threads", COUNT, FIELD(cpu_threads), 0, 1, 1024,
     "threads of the CPU engine (default one for each CPU)"},
    {"drain-timeout", SECONDS, FIELD(drain_timeout_s), 30, 0, 86400,
     "how long accepted requests get after SIGTERM"},
    {"fence-poll", MS, FIELD(fence_poll_ms), 250, 0, 60000,
     "how long a core polls for a fence; after that it is looked at each millisecond"},
    {"memory-limit", SIZE, FIELD(memory_limit_bytes), 0, RK_MIB(1), UINT64_MAX,
     "limit on each device's working memory (default half of a GPU's free memory, or of RAM)"},
    RK_LIMIT_TABLE(LIMIT) //
    {"help", FLAG, FIELD(help), 0, 0, 0, "print this and exit"},
    {"version", FLAG, FIELD(version), 0, 0, 0, "print the version and exit"},
};

static bool is_number(const option_row *row) {
    return row->kind >= COUNT;
}

static rk_quantity_text number_text(const option_row *row, uint64_t value) {
    return rk_quantity_format(value, row->kind == SIZE);
}

static rankd_status set_number(const option_row *row, const char *text, uint64_t *field,
                               rankd_error *error) {
    if (!rk_quantity_parse(text, row->kind == SIZE, field))
        return rk_invalid(error, "%s is \"%.80s\", which is not %s", row->name, text,
                          row->kind == SIZE ? "a size such as 4096, 64MiB or 1.5G"
                                            : "a whole number");
    if (*field < row->least || *field > row->most)
        return rk_invalid(error, "%s is %.80s; it must be at %s %s", row->name, text,
                          *field < row->least ? "least" : "most",
                          number_text(row, *field < row->least ? row->least : row->most).text);
    return RANKD_OK;
}

static rankd_status set_engine(const char *text, rankd_engine *field, rankd_error *error) {
    for (*field = RANKD_ENGINE_AUTO; rankd_engine_name(*field); (*field)++)
        if (strcmp(text, rankd_engine_name(*field)) == 0)
            return RANKD_OK;
    return rk_invalid(error, "engine is \"%.80s\", which is not auto, cuda or cpu", text);
}

static rankd_status add_address(const option_row *row, const char *text, rk_address_list *list,
                                rankd_error *error) {
    if (list->count == RK_MAX_LISTENERS)
        return rk_invalid(error, "%s is given more than %d times", row->name, RK_MAX_LISTENERS);
    list->items[list->count++] = text;
    return rk_address_parse(text, &(struct sockaddr_un){0}, error);
}

static rankd_status set(rk_options *options, const option_row *row, const char *text,
                        rankd_error *error) {
    void *field = (char *)options + row->field;
    switch (row->kind) {
    case FLAG:
        *(bool *)field = true;
        return RANKD_OK;
    case ADDRESS:
        return add_address(row, text, field, error);
    case ENGINE:
        return set_engine(text, field, error);
    default:
        return set_number(row, text, field, error);
    }
}

rankd_status rk_options_parse(int argc, char **argv, rk_options *options, rankd_error *error) {
    *options = (rk_options){0};
    struct option flags[RK_COUNT(table) + 1] = {0};
    for (size_t i = 0; i < RK_COUNT(table); i++) {
        flags[i] = (struct option){table[i].name, table[i].kind != FLAG, NULL, 0};
        if (is_number(&table[i]))
            *(uint64_t *)((char *)options + table[i].field) = table[i].initial;
    }
    optind = 0;
    for (int found, index; (found = getopt_long(argc, argv, "+:", flags, &index)) != -1;) {
        if (found == ':')
            return rk_invalid(error, "%.80s needs a value", argv[optind - 1]);
        if (found && optopt)
            return rk_invalid(error, "-%c is not an option", optopt);
        if (found)
            return rk_invalid(error, "%.80s is not an option", argv[optind - 1]);
        if (set(options, &table[index], optarg, error))
            return RANKD_INVALID_ARGUMENT;
    }
    if (optind < argc)
        return rk_invalid(error, "%.80s is not an option", argv[optind]);
    if (!options->listen.count)
        options->listen.items[options->listen.count++] = RANKD_DEFAULT_ADDRESS;
    return RANKD_OK;
}

void rk_options_print_help(FILE *stream) {
    fputs("Usage: rankd [OPTION]...\nServes sort, top-k and token sampling from the GPU or the "
          "CPU.\n\n",
          stream);
    for (const option_row *row = table; row < table + RK_COUNT(table); row++) {
        fprintf(stream, "  --%s %s\n      %s", row->name, placeholders[row->kind], row->help);
        if (row->initial)
            fprintf(stream, " (default %s)", number_text(row, row->initial).text);
        fputc('\n', stream);
    }
    fputs("\nA SIZE is in bytes, or ends in K, M, G or T (powers of 1024; KiB and KB mean the "
          "same).\n",
          stream);
}
