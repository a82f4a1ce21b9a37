/* The soak's greedy clients. All that they ask is valid, but they ask for as much as they can. */
#include "proto/base/size.h"
#include "tests/soak/gauges.h"
#include "tests/soak/process.h"
#include "tests/support/bench.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* A greedy client may be refused, but a request that is accepted must succeed however slow it is.
 */
static uint64_t time_request(const specimen *request, char *room) {
    rankd_request *submitted;
    rankd_report report = {.size = sizeof report};
    REQUIRE(
        case_submit(client, request, room, room + request->input_bytes, NULL, &submitted, &error));
    rankd_status status = collect(submitted, &report);
    if (status && status != RANKD_BUSY && status != RANKD_TOO_LARGE)
        errx(EXIT_FAILURE, "a greedy %s failed: %s", request->operation->name, error.message);
    soak->tallies[TALLY_GREEDY]++;
    return report.run_ns;
}

static void climb(costliest *best, rk_opcode code, uint64_t most_bytes, char *room) {
    recipe genes = best->genes;
    if (!best->run_ns || one_in(4))
        genes = recipe_draw(&random_state);
    else
        recipe_mutate(&genes, &random_state);
    specimen request;
    if (!recipe_cook(&genes, code, most_bytes, &request))
        return;
    memcpy(room, request.inputs, request.input_bytes);
    /* A job may have been slow only because it lost its core, so a winner must win three times. */
    uint64_t run_ns = UINT64_MAX;
    for (int round = 0; round < 3 && run_ns > best->run_ns; round++)
        run_ns = rk_min(run_ns, time_request(&request, room));
    if (run_ns > best->run_ns) {
        *best = (costliest){.genes = genes, .run_ns = run_ns};
        recipe_describe(&genes, &request, best->description, sizeof best->description);
    }
    specimen_destroy(&request);
}

void client_be_greedy(soak_state *state, uint64_t seed, size_t number) {
    arrive(state, seed);
    rankd_region *region;
    REQUIRE(rankd_region_create(client, greedy_bytes(number), &region, &error));
    for (uint64_t turn = below(RK_OP_COUNT); !soak->ending; turn++) {
        rk_opcode code = (rk_opcode)(turn % RK_OP_COUNT);
        double start_us = bench_now_us();
        climb(&soak->found[number][code], code, greedy_bytes(number), rankd_region_data(region));
        usleep((useconds_t)((bench_now_us() - start_us) * soak->greedy_rest));
    }
}

void client_hoard(soak_state *state) {
    hoard_begin(state->address, RANKD_ENGINE_AUTO);
    for (;; usleep(100000)) {
        for (hoard_kind kind = 0; kind < HOARD_KINDS; kind++) {
            /* A sanitizer would give the daemon real pages for all of its host memory. */
            if (kind == state->spared || (kind == HOARD_HOST_MEMORY && SANITIZED))
                continue;
            double most_s = state->hoard_is_filling ? state->hoard_s : 0;
            state->hoarded[kind] = hoard_take(kind, kind < HOARD_REGIONS ? INFINITY : most_s);
        }
        state->hoard_is_filling = false;
    }
}
