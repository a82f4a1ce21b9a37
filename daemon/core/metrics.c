/* Counting each answer, and telling a client the counts. */
#include "daemon/core/state.h"

#include <stdio.h>

/* A daemon sees a few dozen kinds of ending. Past the table's room, the rest share its last row. */
static rk_series *find_series(rk_metrics *metrics, rk_series key) {
    rk_series *at = metrics->series, *end = at + metrics->series_count;
    for (; at < end; at++)
        if (at->operation == key.operation && at->engine == key.engine &&
            at->status == key.status && strcmp(at->route, key.route) == 0)
            return at;
    if (metrics->series_count == RK_MAX_SERIES)
        return end - 1;
    *at = ++metrics->series_count < RK_MAX_SERIES ? key : (rk_series){"other", "", .count = 0};
    return at;
}

static void observe(rk_histogram *histogram, uint64_t ns) {
    uint64_t us = rk_ceil_div(ns, 1000);
    unsigned bucket = us > 1 ? 64 - (unsigned)__builtin_clzll(us - 1) : 0;
    histogram->buckets[rk_min(bucket, RK_TIME_BUCKETS - 1)]++;
    histogram->sum_ns += ns;
}

void rk_metrics_count(const rk_request *request, rankd_status status) {
    rk_core *core = request->session->core;
    const rk_job *job = &request->job;
    bool ran = request->started_ns != 0;
    rk_series *series = find_series(
        &core->metrics, (rk_series){.operation = rk_method_name(request->header.method),
                                    .route = job->route ? job->route : "",
                                    .engine = ran ? core->config.engines[job->engine].kind : 0,
                                    .status = status});
    series->count++;
    const uint64_t phase_ns[] = {request->started_ns - request->queued_ns, job->copy_ns,
                                 job->kernel_ns};
    for (rk_phase phase = 0; ran && phase < RK_PHASE_COUNT; phase++) {
        series->phase_ns[phase] += phase_ns[phase];
        observe(&core->metrics.times[phase][job->operation->code][series->engine], phase_ns[phase]);
    }
}

rankd_status rk_stats_handle(rk_request *request, rankd_error *error) {
    const rk_core *core = request->session->core;
    rankd_status status = rk_message_decode(rk_request_body(request), rk_pb_StatsRequest_fields,
                                            &(rk_pb_StatsRequest){0}, "stats", error);
    if (status)
        return status;
    rk_pb_StatsResponse stats = {.uptime_ns = request->received_ns - core->config.started_ns,
                                 .connections = core->connections,
                                 .requests_in_flight = core->requests - 1,
                                 .regions = core->held.regions,
                                 .host_bytes = core->held.host_bytes,
                                 .pinned_bytes = core->held.pinned_bytes,
                                 .resident_bytes = rk_resident_bytes(core)};
    _Static_assert(RK_COUNT(stats.requests) == RK_MAX_SERIES, "every series fits");
    for (size_t i = 0; i < core->metrics.series_count; i++) {
        const rk_series *from = &core->metrics.series[i];
        rk_pb_RequestStats *to = &stats.requests[stats.requests_count++];
        *to = (rk_pb_RequestStats){.engine = (rk_pb_Engine)from->engine,
                                   .status = (rk_pb_Status)from->status,
                                   .count = from->count,
                                   .queue_ns = from->phase_ns[RK_PHASE_QUEUE],
                                   .copy_ns = from->phase_ns[RK_PHASE_COPY],
                                   .kernel_ns = from->phase_ns[RK_PHASE_KERNEL]};
        snprintf(to->operation, sizeof to->operation, "%s", from->operation);
        snprintf(to->route, sizeof to->route, "%s", from->route);
    }
#define X(field, option, ...) \
    stats.refusals[stats.refusals_count++] = (rk_pb_Limit){option, core->refusals.field};
    RK_LIMIT_TABLE(X)
#undef X
    return rk_request_answer_large(request, rk_pb_StatsResponse_fields, &stats, error);
}
