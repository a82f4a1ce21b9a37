/* rankctl stats, for programs. The names are those of rankd.h. */
#include "client/cli/display.h"
#include "client/cli/options.h"
#include "client/cli/stats.h"

#include <inttypes.h>

/* `before` is what separates the member from the last: ",", or the "{" of its object. */
static void print_name(const char *before, const char *name) {
    fputs(before, stdout);
    display_json_string(name);
    putchar(':');
}

static void print_number(const char *before, const char *name, uint64_t value) {
    print_name(before, name);
    printf("%" PRIu64, value);
}

static void print_string(const char *before, const char *name, const char *value) {
    print_name(before, name);
    display_json_string(value);
}

static void print_devices(const rankd_info *info) {
    printf(",\"devices\":[");
    for (size_t i = 0; i < info->device_count; i++) {
        const rankd_device_info *device = info->devices[i];
        print_string(i ? ",{" : "{", "engine", options_engine_name(device->engine));
        print_string(",", "name", device->name);
        print_string(",", "uuid", device->uuid);
        print_number(",", "memory_held_bytes", device->memory_held_bytes);
        print_number(",", "memory_limit_bytes", device->memory_limit_bytes);
        print_number(",", "allocations", device->allocations);
        print_number(",", "jobs", device->jobs);
        putchar('}');
    }
    putchar(']');
}

static void print_counts(const stats_view *view) {
    printf(",\"requests\":[");
    for (size_t i = 0; i < view->now->request_count; i++) {
        rankd_request_stats row = stats_requests(view, i);
        print_string(i ? ",{" : "{", "operation", row.operation);
        print_string(",", "engine", row.engine ? options_engine_name(row.engine) : "");
        print_string(",", "route", row.route);
        print_string(",", "status", rankd_status_name(row.status));
        print_number(",", "count", row.count);
        if (view->has_rates)
            printf(",\"per_second\":%.6g", stats_per_second(view, row.count));
        print_number(",", "queue_ns", row.queue_ns);
        print_number(",", "copy_ns", row.copy_ns);
        print_number(",", "kernel_ns", row.kernel_ns);
        putchar('}');
    }
    printf("],\"refusals\":{");
    for (size_t i = 0; i < view->now->refusal_count; i++) {
        rankd_limit_info limit = stats_refusals(view, i);
        print_number(i ? "," : "", limit.name, limit.value);
    }
    putchar('}');
}

void stats_print_json(const stats_view *view) {
    const rankd_stats *stats = view->now;
    print_string("{", "version", view->info->version);
    print_number(",", "uptime_ns", stats->uptime_ns);
    print_number(",", "connections", stats->connections);
    print_number(",", "requests_in_flight", stats->requests_in_flight);
    print_number(",", "regions", stats->regions);
    print_number(",", "host_bytes", stats->host_bytes);
    print_number(",", "pinned_bytes", stats->pinned_bytes);
    print_number(",", "resident_bytes", stats->resident_bytes);
    print_devices(view->info);
    print_counts(&(stats_view){view->info, stats, NULL, false});
    if (view->has_rates) {
        print_number(",\"recent\":{", "interval_ns", stats_interval_ns(view));
        print_counts(view);
        putchar('}');
    }
    puts("}");
}

void stats_print_json_error(const rankd_error *error) {
    print_string("{", "error", error->message);
    print_string(",", "status", rankd_status_name(error->status));
    puts("}");
}
