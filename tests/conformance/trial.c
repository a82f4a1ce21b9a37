/* Running a request on the backend in every way that it offers, and querying its planner. */
#include "tests/conformance/trial.h"

#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/shape.h"
#include "tests/conformance/ledger.h"
#include "tests/conformance/rules.h"

#include <inttypes.h>
#include <string.h>

static const backend *tested;

typedef struct trial {
    job work;
    const rules *rules;
    agreement promise;
    bool has_answer;      /* a right one, whose outputs the job keeps */
    uint64_t fingerprint; /* of that answer */
    char answered_by[32];
} trial;

void trial_open(const backend *engine) {
    tested = engine;
}

static rankd_status run_once(trial *state, variant way, choice *chosen, uint64_t *fingerprint,
                             rankd_error *why) {
    job *work = &state->work;
    job_reset(work);
    rankd_status status = tested->run(way, work, chosen, why);
    if (status)
        return status;
    if (!job_check_memory(work, why))
        return RANKD_INTERNAL;
    *fingerprint = state->fingerprint;
    if (job_answer_is_known(work) || (state->has_answer && job_outputs_are_kept(work)))
        return RANKD_OK;
    rk_args answer = job_answer(work);
    const request *asked = work->request;
    if (!state->rules->judge(&answer, why) ||
        (asked->demand && asked->demand(asked->context, &answer, why)))
        return RANKD_INTERNAL;
    if (state->promise != AGREE_NEVER)
        *fingerprint = state->rules->fingerprint(&answer);
    if (!state->has_answer) {
        job_keep_outputs(work);
        state->has_answer = true;
        state->fingerprint = *fingerprint;
        memcpy(state->answered_by, chosen->route, sizeof state->answered_by);
    }
    return RANKD_OK;
}

static rankd_status run_and_compare(trial *state, variant way, choice *chosen, rankd_error *why) {
    uint64_t first = 0, second = 0;
    rankd_status status = run_once(state, way, chosen, &first, why);
    if (!status && state->promise == AGREE_ALWAYS && first != state->fingerprint)
        return rk_fail(why, RANKD_INTERNAL, "the winners are not those of %s", state->answered_by);
    if (status || state->promise != AGREE_RUN_TO_RUN)
        return status;
    status = run_once(state, way, chosen, &second, why);
    if (!status && first != second)
        return rk_fail(why, RANKD_INTERNAL, "the winners differ from one run to the next");
    return status;
}

static rankd_status run_refused(trial *state, variant way, choice *chosen, rankd_error *why) {
    const char *refusal = state->work.request->refusal;
    rankd_error error = {.message = "success"};
    job_reset(&state->work);
    if (tested->run(way, &state->work, chosen, &error) == RANKD_INVALID_ARGUMENT &&
        strstr(error.message, refusal))
        return RANKD_OK;
    return rk_fail(why, RANKD_INTERNAL, "expected \"%s\", got \"%s\"", refusal, error.message);
}

static void run_variant(trial *state, variant way) {
    const request *asked = state->work.request;
    rankd_error why = {0};
    choice chosen = {.route = "unplanned"};
    rankd_status status = RANKD_OK;
    if (tested->plan && !asked->refusal)
        status = tested->plan(way, asked->operation, &asked->args, &chosen, &why);
    if (!status && asked->scratch_limit && chosen.scratch_bytes > asked->scratch_limit)
        status = rk_fail(&why, RANKD_UNSUPPORTED, "it wants %" PRIu64 " bytes of scratch",
                         chosen.scratch_bytes);
    if (way.route && status == RANKD_UNSUPPORTED)
        return;
    if ((tested->plan && ledger_skips(asked->operation, chosen.route)) || !ledger_is_our_turn())
        return;
    if (!status && way.route && strcmp(way.route, chosen.route) != 0)
        status = rk_fail(&why, RANKD_INTERNAL, "the route that was forced is %s", way.route);

    ledger_begin_run(&state->work, way, chosen.route);
    for (unsigned run = 0; !status && run <= asked->repeats; run++)
        status = (asked->refusal ? run_refused : run_and_compare)(state, way, &chosen, &why);
    ledger_end_run(asked->operation, chosen.route, status ? &why : NULL);
    if (status == RANKD_DEVICE_FAULT && tested->plan)
        ledger_restart_without(asked->operation, chosen.route);
}

static bool accepts(const request *asked, variant way) {
    choice chosen;
    return tested->plan(way, asked->operation, &asked->args, &chosen, NULL) != RANKD_UNSUPPORTED;
}

/* `turn` spreads the routes of large jobs over the settings. */
static void run_route(trial *state, const char *route, uint64_t turn) {
    const request *asked = state->work.request;
    bool thorough = rk_shape_span(&state->work.normal.any.shape) <= tested->thorough_keys;
    for (size_t i = 0; i < tested->setting_count; i++) {
        variant way = {(turn + i) % tested->setting_count, route};
        if (route && !accepts(asked, way))
            continue;
        run_variant(state, way);
        if (!thorough)
            return;
    }
}

void trial_run(const request *asked) {
    trial state = {.rules = &operation_rules[asked->operation->code]};
    if (state.rules->promise)
        state.promise = state.rules->promise(&asked->args);
    job_init(&state.work, asked);
    uint64_t turn = asked->seed >> 8;
    run_route(&state, asked->route, turn);
    if (tested->routes && !asked->route && !asked->refusal)
        for (const char *const *route = tested->routes(asked->operation->code); *route; route++)
            run_route(&state, *route, ++turn);
    job_fini(&state.work);
}

bool trial_accepts(const request *asked, const char *route) {
    for (size_t setting = 0; setting < tested->setting_count; setting++)
        if (accepts(asked, (variant){setting, route}))
            return true;
    return false;
}

uint64_t trial_plan_hash(const request *asked) {
    uint64_t hash = 0;
    for (size_t setting = 0; tested->plan && setting < tested->setting_count; setting++) {
        choice chosen = {0};
        tested->plan((variant){setting, NULL}, asked->operation, &asked->args, &chosen, NULL);
        for (const char *letter = chosen.route; *letter; letter++)
            hash = hash * 131 + (unsigned char)*letter;
        for (const char *const *route = tested->routes(asked->operation->code); *route; route++)
            hash = hash * 131 + accepts(asked, (variant){setting, *route});
    }
    return hash;
}

/* It searches in short strides, so as not to step over a route that is chosen only in a narrow
 * range. */
void trial_visit_boundaries(uint64_t low, uint64_t high, const void *context,
                            uint64_t (*hash_at)(const void *context, uint64_t at),
                            void (*visit)(const void *context, uint64_t at)) {
    while (low < high) {
        uint64_t hash = hash_at(context, low);
        uint64_t beyond = rk_min(low + low / 4 + 1, high);
        if (hash_at(context, beyond) != hash) {
            while (beyond - low > 1) {
                uint64_t middle = low + (beyond - low) / 2;
                *(hash_at(context, middle) == hash ? &low : &beyond) = middle;
            }
            visit(context, low);
            visit(context, beyond);
        }
        low = beyond;
    }
}
