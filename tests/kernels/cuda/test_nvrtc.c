/* The kernel headers compile under NVRTC, which has no host code and no system headers. */
#include "tests/support/runner.h"

#include <nvrtc.h>
#include <stdlib.h>

static const char source[] = "#include \"kernels/cuda/device/sample.cuh\"\n"
                             "#include \"kernels/cuda/device/sort_block.cuh\"\n"
                             "#include \"kernels/cuda/device/sort_dense.cuh\"\n"
                             "#include \"kernels/cuda/device/sort_split.cuh\"\n"
                             "#include \"kernels/cuda/device/topk_block.cuh\"\n"
                             "#include \"kernels/cuda/device/topk_radix.cuh\"\n"
                             "#include \"kernels/cuda/device/topk_sieve.cuh\"\n"
                             "#include \"kernels/cuda/device/topk_warp.cuh\"\n";

static const char *const architectures[] = {"-arch=sm_80", "-arch=sm_90"};

START_TEST(the_kernel_headers_compile_at_run_time) {
    const char *options[] = {architectures[_i], "--device-int128", "-I", RK_SOURCE_DIR};
    nvrtcProgram program;
    ck_assert(!nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL));
    ck_assert(!nvrtcAddNameExpression(program, "rk::topk_stream<rk_u64>"));
    ck_assert(!nvrtcAddNameExpression(program, "rk::topk_cluster<rk_u32, RK_SELECT_VECTORS>"));
    ck_assert(!nvrtcAddNameExpression(program, "rk::sample_jobs<false>"));
    nvrtcResult result = nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
    size_t log_bytes = 0;
    ck_assert(!nvrtcGetProgramLogSize(program, &log_bytes));
    char *log = malloc(log_bytes);
    ck_assert(log && !nvrtcGetProgramLog(program, log));
    ck_assert_msg(result == NVRTC_SUCCESS, "%.2000s", log);
    free(log);
    ck_assert(!nvrtcDestroyProgram(&program));
}
END_TEST

int main(void) {
    Suite *suite = suite_create("nvrtc");
    tcase_add_loop_test(test_case(suite, "headers"), the_kernel_headers_compile_at_run_time, 0,
                        sizeof architectures / sizeof *architectures);
    return test_run(suite, CK_FORK_GETENV);
}
