/* rankctl stats, for people. */
#include "client/cli/display.h"
#include "client/cli/options.h"
#include "client/cli/stats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void print_holdings(const rankd_info *info, const rankd_stats *stats) {
    printf("rankd %s, up %s\n", display_text(info->version).text,
           display_time((double)stats->uptime_ns).text);
    printf("Connections: %" PRIu64 "; requests in flight: %" PRIu64 "; regions: %" PRIu64 "\n",
           stats->connections, stats->requests_in_flight, stats->regions);
    printf("\nMemory:\n  host     %s for frames and results; %s pinned\n",
           display_size(stats->host_bytes).text, display_size(stats->pinned_bytes).text);
    for (size_t i = 0; i < info->device_count; i++) {
        const rankd_device_info *device = info->devices[i];
        printf("  %zu  %-4s  %s of %s  %s\n", i, options_engine_name(device->engine),
               display_size(device->memory_held_bytes).text,
               display_size(device->memory_limit_bytes).text, display_text(device->name).text);
    }
    printf("  resident %s in buffers, on all devices\n", display_size(stats->resident_bytes).text);
}

static int compare_rows(const void *left, const void *right) {
    const rankd_request_stats *a = left, *b = right;
    int order = strcmp(a->operation, b->operation);
    if (!order)
        order = (a->engine > b->engine) - (a->engine < b->engine);
    if (!order)
        order = strcmp(a->route, b->route);
    return order ? order : (a->status > b->status) - (a->status < b->status);
}

static int wider(int width, const char *text) {
    int length = (int)strlen(display_text(text).text);
    return length > width ? length : width;
}

static void print_table(const stats_view *view, const rankd_request_stats *rows, size_t count) {
    int operation = wider(0, "operation"), route = wider(0, "route"), status = wider(0, "status");
    for (const rankd_request_stats *row = rows; row < rows + count; row++) {
        operation = wider(operation, row->operation);
        route = wider(route, row->route);
        status = wider(status, rankd_status_name(row->status));
    }
    printf("  %-*s  engine  %-*s  %-*s %10s %9s %9s %9s\n", operation, "operation", route, "route",
           status, "status", view->has_rates ? "a second" : "count", "queue", "copy", "kernel");
    for (const rankd_request_stats *row = rows; row < rows + count; row++) {
        printf("  %-*s  %-6s  %-*s  %-*s", operation, display_text(row->operation).text,
               row->engine ? options_engine_name(row->engine) : "-", route,
               *row->route ? display_text(row->route).text : "-", status,
               rankd_status_name(row->status));
        if (view->has_rates)
            printf(" %10.1f", stats_per_second(view, row->count));
        else
            printf(" %10" PRIu64, row->count);
        const uint64_t sums_ns[] = {row->queue_ns, row->copy_ns, row->kernel_ns};
        for (size_t i = 0; row->engine && i < sizeof sums_ns / sizeof *sums_ns; i++)
            printf(" %9s", display_time((double)sums_ns[i] / (double)row->count).text);
        putchar('\n');
    }
}

static void print_requests(const stats_view *view) {
    if (view->before)
        printf("\nRequests in the last %s", display_time((double)stats_interval_ns(view)).text);
    else
        printf("\nRequests since the start");
    puts(", with mean times:");
    rankd_request_stats *rows = calloc(view->now->request_count + 1, sizeof *rows);
    if (!rows) {
        puts("  (no memory for the table)");
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < view->now->request_count; i++) {
        rows[count] = stats_requests(view, i);
        count += rows[count].count > 0;
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    print_table(view, rows, count);
    free(rows);
}

static void print_refusals(const stats_view *view) {
    bool any = false;
    printf("\nLimits that were met:");
    for (size_t i = 0; i < view->now->refusal_count; i++) {
        const rankd_limit_info *limit = view->now->refusals[i];
        if (!limit->value)
            continue;
        any = true;
        printf("\n  %-22s %10" PRIu64, display_text(limit->name).text, limit->value);
        if (view->has_rates)
            printf(" in all, %.1f a second", stats_per_second(view, stats_refusals(view, i).value));
    }
    puts(any ? "" : " none");
}

void stats_print_text(const stats_view *view) {
    print_holdings(view->info, view->now);
    print_requests(view);
    print_refusals(view);
}
