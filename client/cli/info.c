/* rankctl info. */
#include "client/cli/command.h"
#include "client/cli/display.h"

#include <inttypes.h>
#include <string.h>

/* The protocol does not say what unit a limit has, so it is inferred from the name. */
static void print_limit(const rankd_limit_info *limit) {
    printf("  %-28s ", display_text(limit->name).text);
    if (limit->value == UINT64_MAX)
        puts("none");
    else if (strstr(limit->name, "memory") || strcmp(limit->name, "max-frame") == 0)
        puts(display_size(limit->value).text);
    else
        printf("%" PRIu64 "%s\n", limit->value, strstr(limit->name, "timeout") ? " s" : "");
}

static void print_device(size_t index, const rankd_device_info *device) {
    printf("  %zu  %-4s  %s%s%s\n", index, options_engine_name(device->engine),
           display_text(device->name).text, *device->uuid ? "  " : "",
           display_text(device->uuid).text);
    printf("%11sworking memory: %s of %s; allocations: %" PRIu64 "; jobs: %" PRIu64 "\n", "",
           display_size(device->memory_held_bytes).text,
           display_size(device->memory_limit_bytes).text, device->allocations, device->jobs);
    if (device->engine == RANKD_ENGINE_CUDA)
        printf("%11sMPS: %s\n", "",
               device->mps ? "in use"
                           : "not in use, so it takes turns with other processes on this GPU");
}

static void print_info(const rankd_info *info) {
    printf("rankd %s\n\nDevices:\n", display_text(info->version).text);
    for (size_t i = 0; i < info->device_count; i++)
        print_device(i, info->devices[i]);
    if (*info->note)
        printf("  Only the CPU, since %s\n", display_text(info->note).text);
    puts("\nLimits:");
    for (size_t i = 0; i < info->limit_count; i++)
        print_limit(info->limits[i]);
    printf("\nFeatures:");
    for (size_t i = 0; i < info->feature_count; i++)
        printf("%s %s", i ? "," : "", display_text(info->features[i]).text);
    putchar('\n');
}

static rankd_status run(const options *opts, rankd_error *error) {
    rankd_client *client = NULL;
    rankd_info *info;
    rankd_status status = command_connect(opts, &client, error);
    if (!status)
        status = rankd_info_fetch(client, &info, error);
    if (!status) {
        print_info(info);
        rankd_info_free(info);
    }
    rankd_close(client);
    return status;
}

const command info_command = {
    .name = "info",
    .synopsis = "",
    .summary = "Shows the daemon's version, devices, limits and features.",
    .run = run,
};
