/* What rankctl stats has learnt, and the two ways in which it is printed. */
#ifndef RK_CLI_STATS_H
#define RK_CLI_STATS_H

#include <rankd.h>

typedef struct stats_view {
    const rankd_info *info;
    const rankd_stats *now;
    const rankd_stats *before; /* an earlier sample of the same daemon, or NULL for its start */
    bool has_rates;
} stats_view;

/* Each gives what happened between `before` and `now`. */
uint64_t stats_interval_ns(const stats_view *view);
rankd_request_stats stats_requests(const stats_view *view, size_t index);
rankd_limit_info stats_refusals(const stats_view *view, size_t index);
double stats_per_second(const stats_view *view, uint64_t count);

void stats_print_text(const stats_view *view);
/* One line. */
void stats_print_json(const stats_view *view);
void stats_print_json_error(const rankd_error *error);

#endif
