/* The soak's requests, and the mark that tells whose bytes are whose. */
#include "tests/soak/workload.h"

#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/soak/recipe.h"

#include <assert.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { MARK = 0xa5, INVERTED_MARK = 0x5a };

void mark_remove(void *bytes, size_t size) {
    for (uint8_t *at = bytes, *end = at + size; at < end; at++)
        *at ^= *at == MARK || *at == INVERTED_MARK;
}

bool mark_is_in(const void *bytes, size_t size) {
    for (size_t at = 0; at + sizeof(uint32_t) <= size; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        word <<= 1; /* whatever its sign */
        if (word == MARK * 0x01010101U << 1 || word == INVERTED_MARK * 0x01010101U << 1)
            return true;
    }
    return false;
}

bool mark_may_be_a_sum(const specimen *request) {
    rk_opcode code = request->operation->code;
    return code == RK_OP_GROUP || code == RK_OP_REDUCE || code == RK_OP_SCAN ||
           code == RK_OP_REDUCE_COLUMN;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static void set_marks(const specimen *request, bool marked) {
    static const char *const sorted[] = {"keys", "other_keys", NULL};
    static const char *const data[] = {"keys",   "other_keys", "values",  "other_values",
                                       "logits", "items",      "records", NULL};
    rk_opcode code = request->operation->code;
    for (size_t i = 0; i < request->operation->array_count; i++) {
        const char *name = request->operation->arrays[i].name;
        bool must_stay_sorted =
            marked && (code == RK_OP_MERGE || code == RK_OP_SEARCH) && is_among(name, sorted);
        if ((!is_among(name, data) && !strstr(name, "column.values")) || must_stay_sorted)
            continue;
        char *array = request->inputs + request->starts[i];
        mark_remove(array, request->sizes[i]);
        for (uint64_t at = 0; marked && at + 8 <= request->sizes[i]; at += 32)
            memset(array + at, MARK, 8);
    }
}

static specimen draw_companion(rk_opcode code, uint64_t most_bytes, uint64_t seed) {
    for (specimen request;;) {
        recipe genes = recipe_draw(&seed);
        /* A GPU compiles kernels for each layout of records, so there are only two here. */
        bool wide = keygen_next(&seed) % 2;
        if (code == RK_OP_SORT_RECORDS || code == RK_OP_TOPK_RECORDS)
            recipe_fix_layout(&genes, wide);
        if (recipe_cook(&genes, code, most_bytes, &request))
            return request;
    }
}

/* An inline array that lies misaligned in its frame takes more working memory, and where it lies
 * depends on the length of the options. This lets the pool reach its largest block beforehand. */
static void send_at_other_alignments(rankd_client *client, const known_case *known) {
    char *outputs = malloc(known->request.output_bytes);
    for (unsigned bits = 28; bits <= 35; bits += 7) { /* a varint takes a byte for each 7 */
        rankd_options options = {.size = sizeof options, .timeout_us = (uint64_t)1 << bits};
        rankd_request *request;
        rankd_error error = {.message = "out of memory"};
        if (!outputs ||
            case_submit(client, &known->request, known->request.inputs, outputs, &options, &request,
                        &error) ||
            rankd_wait(request, NULL, &error))
            errx(EXIT_FAILURE, "%s", error.message);
    }
    free(outputs);
}

void workload_init(workload *work, rankd_client *client, uint64_t seed) {
    static const struct {
        size_t end, least_bytes, most_bytes;
        unsigned least_bits, most_bits; /* of the number of keys */
    } sizes[] = {{SMALL_CASES, 0, SMALL_BYTES, 2, 11},
                 {FIRST_LARGE_CASE, SMALL_BYTES, MEDIUM_BYTES, 13, 17},
                 {CASE_COUNT, MEDIUM_BYTES, LARGE_BYTES, 20, 20}};
    const size_t companions = RK_OP_COUNT - ORACLE_OPERATIONS;
    bool mark_seen = false;
    for (size_t i = 0, size = 0; i < CASE_COUNT; size += i == sizes[size].end) {
        unsigned spread = sizes[size].most_bits - sizes[size].least_bits + 1;
        uint64_t keys = (uint64_t)1 << (sizes[size].least_bits + keygen_next(&seed) % spread);
        keys += keygen_next(&seed) % (keys / 2);
        /* A third of the cases are companions. The first of each is its worked example. */
        bool is_companion = i % 3 == 2 && i < FIRST_LARGE_CASE;
        bool is_worked = is_companion && i / 3 < companions;
        rk_opcode code =
            is_companion ? ORACLE_OPERATIONS + i / 3 % companions : (i - i / 3) % ORACLE_OPERATIONS;
        specimen request = is_companion && !is_worked
                               ? draw_companion(code, sizes[size].most_bytes / 4, seed)
                               : specimen_create(code, keys, seed);
        uint64_t bytes = case_bytes(&request);
        if (bytes <= sizes[size].least_bytes || bytes > sizes[size].most_bytes) {
            specimen_destroy(&request);
            continue;
        }
        work->unmarked[i] = request;
        if (!(work->unmarked[i].inputs = malloc(bytes)))
            abort();
        memcpy(work->unmarked[i].inputs, request.inputs, request.input_bytes);
        set_marks(&work->unmarked[i], false);
        if (!is_worked)
            set_marks(&request, true);
        work->marked[i] =
            (is_companion && !is_worked ? case_record : case_prepare)(client, request);
        mark_seen |= mark_is_in(work->marked[i++].answer, request.output_bytes);
    }
    assert(mark_seen);
    for (size_t i = FIRST_LARGE_CASE; i < CASE_COUNT; i++)
        send_at_other_alignments(client, &work->marked[i]);
}

void workload_fini(workload *work) {
    for (size_t i = 0; i < CASE_COUNT; i++) {
        case_destroy(&work->marked[i]);
        specimen_destroy(&work->unmarked[i]);
    }
}
