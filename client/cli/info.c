/* rankctl info. */
#include "client/cli/command.h"
#include "proto/size.h"

#include <inttypes.h>

static double in_mib(uint64_t bytes) {
    return (double)bytes / (double)RK_MIB(1);
}

static void print_device(size_t index, const rankd_device_info *device) {
    printf("  %zu  %-4s  %s%s%s\n", index, options_engine_name(device->engine), device->name,
           *device->uuid ? "  " : "", device->uuid);
    printf("%11sworking memory: %.1f of %.1f MiB; allocations: %" PRIu64 "; jobs: %" PRIu64 "\n",
           "", in_mib(device->memory_held_bytes), in_mib(device->memory_limit_bytes),
           device->allocations, device->jobs);
    if (device->engine == RANKD_ENGINE_CUDA)
        printf("%11sMPS: %s\n", "",
               device->mps ? "in use"
                           : "not in use, so it takes turns with other processes on this GPU");
}

static void print_info(const rankd_info *info) {
    printf("rankd %s\n\nDevices:\n", info->version);
    for (size_t i = 0; i < info->device_count; i++)
        print_device(i, info->devices[i]);
    if (*info->note)
        printf("  No GPU: %s\n", info->note);
    puts("\nLimits:");
    for (size_t i = 0; i < info->limit_count; i++)
        printf("  %-28s %" PRIu64 "\n", info->limits[i]->name, info->limits[i]->value);
    printf("\nFeatures:");
    for (size_t i = 0; i < info->feature_count; i++)
        printf("%s %s", i ? "," : "", info->features[i]);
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
