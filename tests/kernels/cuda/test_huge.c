/* Sorts of more than 2^32 keys in one launch. The keys repeat, so the answer is known anywhere. */
#include "tests/support/runner.h"

#include <cuda_runtime_api.h>
#include <rankd_kernels.h>

enum { PERIOD = 1 << 20, REPEATS = 4097, STEP = 77, WINDOW = 8192, WINDOWS = 512 };
#define COUNT ((uint64_t)PERIOD * REPEATS)
#define NEEDED_BYTES (13 * COUNT)

static rankd_gpu *gpu;

static void *allocate(uint64_t bytes) {
    void *memory = NULL;
    ck_assert(!cudaMalloc(&memory, bytes));
    return memory;
}

static char *repeat(const void *period, uint64_t bytes) {
    char *keys = allocate(bytes * REPEATS);
    for (uint64_t i = 0; i < REPEATS; i++)
        ck_assert(!cudaMemcpy(keys + i * bytes, i ? keys : period, bytes, cudaMemcpyDefault));
    return keys;
}

static void sort(rankd_sort_args args) {
    args.size = sizeof args;
    args.shape = rankd_array(COUNT);
    rankd_plan plan;
    rankd_error error;
    ck_assert_msg(!rankd_sort_plan(gpu, &args, &plan, &error), "%s", error.message);
    void *scratch = allocate(plan.scratch_bytes);
    ck_assert_msg(!rankd_sort_launch(&plan, &args, scratch, NULL, &error), "%s", error.message);
    ck_assert(!cudaDeviceSynchronize());
    cudaFree(scratch);
}

/* The last window lies past 2^32. */
static uint64_t read_window(void *window, const void *array, uint64_t item_bytes, uint64_t number) {
    uint64_t first = (COUNT - WINDOW) * number / (WINDOWS - 1);
    ck_assert(!cudaMemcpy(window, (const char *)array + first * item_bytes, WINDOW * item_bytes,
                          cudaMemcpyDefault));
    return first;
}

START_TEST(keys_are_sorted_in_place) {
    enum { SPREAD = 4093 };
    static uint32_t period[PERIOD], window[WINDOW];
    for (uint32_t i = 0; i < PERIOD; i++)
        period[i] = i * STEP % PERIOD * SPREAD;
    char *keys = repeat(period, sizeof period);
    sort((rankd_sort_args){.dtype = RANKD_U32, .keys = keys, .out_keys = keys});
    uint64_t wrong = 0;
    for (uint64_t number = 0; number < WINDOWS; number++) {
        uint64_t first = read_window(window, keys, sizeof *window, number);
        for (uint64_t i = 0; i < WINDOW; i++)
            wrong += window[i] != (first + i) / REPEATS * SPREAD;
    }
    ck_assert_uint_eq(wrong, 0);
    cudaFree(keys);
}
END_TEST

START_TEST(the_permutation_is_stable) {
    enum { VALUES = 256 };
    static uint8_t period[PERIOD], first_index[VALUES];
    static uint64_t window[WINDOW];
    for (uint32_t i = 0; i < PERIOD; i++) {
        period[i] = (uint8_t)(i * STEP);
        first_index[period[i]] = (uint8_t)i;
    }
    char *keys = repeat(period, sizeof period);
    void *indices = allocate(COUNT * sizeof *window);
    sort((rankd_sort_args){.dtype = RANKD_U8, .keys = keys, .out_indices = indices});
    uint64_t wrong = 0, each = COUNT / VALUES;
    for (uint64_t number = 0; number < WINDOWS; number++) {
        uint64_t first = read_window(window, indices, sizeof *window, number);
        for (uint64_t at = first; at < first + WINDOW; at++)
            wrong += window[at - first] != first_index[at / each] + at % each * VALUES;
    }
    ck_assert_uint_eq(wrong, 0);
    cudaFree(indices);
    cudaFree(keys);
}
END_TEST

int main(void) {
    size_t free_bytes = 0, all_bytes = 0;
    if (cudaMemGetInfo(&free_bytes, &all_bytes) || rankd_gpu_open(0, &gpu, NULL))
        return test_skip("there is no GPU");
    if (free_bytes < NEEDED_BYTES)
        return test_skip("the GPU has less than 53 GiB free");
    Suite *suite = suite_create("cuda huge sorts");
    TCase *tests = test_case(suite, "huge");
    tcase_add_test(tests, keys_are_sorted_in_place);
    tcase_add_test(tests, the_permutation_is_stable);
    int failed = test_run(suite, CK_NOFORK);
    rankd_gpu_close(gpu);
    return failed;
}
