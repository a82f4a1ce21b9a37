/* rankctl: finds the command, checks how it was called, and runs it. */
#include "client/cli/command.h"
#include "client/cli/display.h"
#include "client/cli/output.h"
#include "client/cli/print.h"
#include "client/cli/scratch.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <signal.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static const command *const commands[] = {&sort_command, &topk_command,  &sample_command,
                                          &info_command, &stats_command, &bench_command};

static const command *find_command(const options *opts) {
    for (size_t i = 0; opts->operand_count && i < RK_COUNT(commands); i++)
        if (strcmp(opts->operands[0], commands[i]->name) == 0)
            return commands[i];
    return NULL;
}

static void print_overview(void) {
    puts("Usage: rankctl COMMAND [OPTION]...\n\nCommands:");
    for (size_t i = 0; i < RK_COUNT(commands); i++)
        printf("  %s%s\n      %s\n", commands[i]->name, commands[i]->synopsis,
               commands[i]->summary);
    puts("\nOptions (rankctl COMMAND --help lists each command's own):");
    options_print_help(OPTIONS_GLOBAL);
}

static void print_help(const command *cmd) {
    printf("Usage: rankctl %s%s\n%s\n", cmd->name, cmd->synopsis, cmd->summary);
    if (cmd->takes_input)
        printf(
            "Files are .npy, raw binary, %sor text with one number a line. - is stdin or stdout.\n",
            cmd->accepts & OPTIONS_TABLE ? "CSV, TSV, lines of words, " : "");
    puts("\nOptions:");
    options_print_help(cmd->accepts | OPTIONS_GLOBAL);
}

static rankd_status check_usage(const command *cmd, const options *opts, rankd_error *error) {
    if (!opts->operand_count)
        return rk_invalid(error, "no command is given");
    if (!cmd)
        return rk_invalid(error, "there is no command \"%s\"", opts->operands[0]);
    int expected = cmd->takes_input ? 2 : 1;
    if (opts->operand_count < expected)
        return rk_invalid(error, "%s needs an input file, or - for stdin", cmd->name);
    if (opts->operand_count > expected)
        return rk_invalid(error, "\"%s\" is one argument too many%s", opts->operands[expected],
                          cmd->takes_input ? "; name an output with -o" : "");
    if (options_restrict(opts, cmd->accepts | OPTIONS_GLOBAL, cmd->name, error))
        return RANKD_INVALID_ARGUMENT;
    if (format_has_rows(opts->format) && !(cmd->accepts & OPTIONS_TABLE))
        return rk_invalid(error, "%s reads no tables; give --format npy, raw or text", cmd->name);
    if ((opts->given & OPTIONS_HEADER) == OPTIONS_HEADER)
        return rk_invalid(error, "--header and --no-header are both given; give one");
    if ((opts->given & OPTIONS_TLS) && !command_is_remote(opts))
        return rk_invalid(error, "the --tls options need an --address such as tls://HOST:PORT");
    return cmd->check ? cmd->check(opts, error) : RANKD_OK;
}

static int usage_failure(const command *cmd, const rankd_error *error) {
    display_message("%s", error->message);
    fprintf(stderr, "See rankctl %s%s--help.\n", cmd ? cmd->name : "", cmd ? " " : "");
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    options opts;
    rankd_error error;
    if (options_parse(argc, argv, &opts, &error))
        return usage_failure(NULL, &error);

    if (!opts.temp_dir)
        opts.temp_dir = scratch_default_folder(opts.output ? opts.output : opts.indices);
    signal(SIGXFSZ, SIG_IGN); /* a write past the file size limit then fails with an error */
    output_catch_signals();

    const command *cmd = find_command(&opts);
    rankd_status status = RANKD_OK;
    if (opts.given & OPTION(VERSION))
        printf("rankctl %s\n", rankd_version());
    else if ((opts.given & OPTION(HELP)) && cmd)
        print_help(cmd);
    else if (opts.given & OPTION(HELP))
        print_overview();
    else if (check_usage(cmd, &opts, &error))
        return usage_failure(cmd, &error);
    else
        status = cmd->run(&opts, &error);

    if (!status)
        status = print_check(&error);
    if (status)
        display_message("%s", error.message);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
