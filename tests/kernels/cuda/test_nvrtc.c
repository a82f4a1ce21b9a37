/* Our kernel headers compile under NVRTC, which has no host code and no system headers. So do the
 * kernels that the daemon writes for records. */
#include "kernels/cuda/companions/compiler.h"
#include "tests/support/runner.h"

#include <glob.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These headers are host code, or include some. */
static bool launches_kernels(const char *path) {
    return strstr(path, "/companions/steps.cuh") || strstr(path, "/companions/folding.cuh") ||
           strstr(path, "/companions/restarts.cuh") || strstr(path, "/columns/");
}

static char *include_every_header(void) {
    char *source;
    size_t bytes;
    glob_t headers;
    FILE *out = open_memstream(&source, &bytes);
    ck_assert(out && !glob(RK_SOURCE_DIR "/kernels/cuda/*/*.cuh", 0, NULL, &headers));
    for (size_t i = 0; i < headers.gl_pathc; i++)
        if (!launches_kernels(headers.gl_pathv[i]))
            fprintf(out, "#include \"%s\"\n", headers.gl_pathv[i]);
    globfree(&headers);
    ck_assert(!fclose(out));
    return source;
}

/* To PTX alone: nvcc has shown that it assembles. */
START_TEST(the_kernel_headers_compile_at_run_time) {
    static const char *const architectures[] = {"-arch=compute_80", "-arch=compute_90"};
    static const char *const kernels[] = {
        "rk::topk_stream<rk_u64>", "rk::topk_cluster<rk_u32, RK_SELECT_VECTORS>",
        "rk::sample_jobs<false>", "rk::tree_totals<rk::FloatSum<float>>",
        "rk::merge_tiles<rk_u32>"};
    const char *options[] = {architectures[_i],
                             "--device-int128",
                             "-default-device",
                             "-Ofc=max",
                             "-I" RK_SOURCE_DIR,
                             "-I" RK_TOOLKIT_INCLUDE_DIR,
                             "-I" RK_TOOLKIT_INCLUDE_DIR "/cccl"};
    char *source = include_every_header();
    nvrtcProgram program;
    ck_assert(!nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL));
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        ck_assert(!nvrtcAddNameExpression(program, kernels[i]));
    nvrtcResult result = nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
    size_t log_bytes = 0;
    ck_assert(!nvrtcGetProgramLogSize(program, &log_bytes));
    char *log = malloc(log_bytes);
    ck_assert(log && !nvrtcGetProgramLog(program, log));
    ck_assert_msg(result == NVRTC_SUCCESS, "%.2000s", log);
    free(log);
    free(source);
    ck_assert(!nvrtcDestroyProgram(&program));
}
END_TEST

static char *source_for(rankd_record_order order, uint32_t unit_bytes) {
    rankd_sort_records_args given = {.size = sizeof given, .shape = rankd_array(0), .order = order};
    rk_args args;
    ck_assert(!rk_args_load(&rk_sort_records_operation, &given, &args, NULL));
    rk_record_plan plan = rk_record_plan_of(RK_OP_SORT_RECORDS, &args);
    return rk_record_source(&plan, unit_bytes, NULL);
}

START_TEST(a_layouts_source_is_its_numbers) {
    char *source = source_for(
        (rankd_record_order){12, 2, {{8, 1, RANKD_I16, true}, {0, 1, RANKD_F64, false}}}, 4);
    ck_assert_str_eq(source, "#include \"kernels/cuda/companions/records.cuh\"\n"
                             "RK_RECORD_KERNELS(rk_u32, 3, rk_u64, "
                             "rk::Packed<rk::Piece<rk_u16, 8, 48, 0, 0x7fff>, "
                             "rk::Piece<rk_u64, 0, -16, 0x7ff0000000000000, 0>>, "
                             "rk::Packed<rk::Piece<rk_u64, 0, 48, 0x7ff0000000000000, 0>>)\n");
    free(source);
}
END_TEST

static const struct {
    rankd_record_order order;
    uint32_t unit_bytes;
    int architecture;
} layouts[] = {
    {{1, 1, {{0, 1, RANKD_I8, true}}}, 1, 80},
    {{8, 2, {{0, 1, RANKD_I32, true}, {4, 1, RANKD_F32, false}}}, 8, 90},
    {{32, 3, {{3, 1, RANKD_BF16, false}, {5, 3, RANKD_F64, true}, {29, 3, RANKD_U8, false}}},
     16,
     100},
    {{RANKD_MAX_ITEM_BYTES, 1, {{65001, RANKD_MAX_RECORD_KEY_BYTES, RANKD_U8, true}}}, 2, 90},
};

START_TEST(a_layout_compiles_from_the_headers_that_the_daemon_carries) {
    rankd_error error;
    char *source = source_for(layouts[_i].order, layouts[_i].unit_bytes);
    char *cubin = rk_record_compile(source, layouts[_i].architecture, &error);
    ck_assert_msg(cubin, "%s", error.message);
    ck_assert_mem_eq(cubin, "\177ELF", 4);
    free(cubin);
    free(source);
}
END_TEST

START_TEST(a_gpu_that_nvrtc_does_not_know_is_named) {
    rankd_error error;
    ck_assert_ptr_null(rk_record_compile("", 12345, &error));
    ck_assert_contains(error.message, "gpu-architecture");
}
END_TEST

static bool is_installed = true;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags) {
    return __real_dlopen(is_installed ? path : "libabsent.so", flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

START_TEST(a_missing_nvrtc_is_named_and_looked_for_again) {
    rankd_error error;
    is_installed = false;
    ck_assert_ptr_null(rk_record_compile("", 90, &error));
    ck_assert_int_eq(error.status, RANKD_UNSUPPORTED);
    ck_assert_contains(error.message, "needs the CUDA Toolkit's NVRTC");
    ck_assert_contains(error.message, "No such file");
    is_installed = true;
    void *cubin = rk_record_compile("", 90, &error);
    ck_assert_msg(cubin, "%s", error.message);
    free(cubin);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("nvrtc");
    tcase_add_loop_test(test_case(suite, "headers"), the_kernel_headers_compile_at_run_time, 0, 2);
    TCase *records = test_case(suite, "records");
    tcase_add_test(records,
                   a_missing_nvrtc_is_named_and_looked_for_again); /* before it is loaded */
    tcase_add_test(records, a_layouts_source_is_its_numbers);
    tcase_add_loop_test(records, a_layout_compiles_from_the_headers_that_the_daemon_carries, 0,
                        sizeof layouts / sizeof *layouts);
    tcase_add_test(records, a_gpu_that_nvrtc_does_not_know_is_named);
    return test_run(suite, CK_FORK_GETENV);
}
