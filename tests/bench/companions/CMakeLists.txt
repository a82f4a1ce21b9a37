# Built on request, like the other peers, since CUB's kernels take a minute to compile.
add_executable(bench_companions EXCLUDE_FROM_ALL arena.cu cases.cu main.cu)
target_compile_options(bench_companions PRIVATE --extended-lambda)
target_compile_definitions(bench_companions PRIVATE CCCL_DISABLE_NVTX)
set_target_properties(bench_companions PROPERTIES CUDA_STANDARD 20)
target_link_libraries(bench_companions PRIVATE rk_cuda_companions rankd_static rk_bench rk_test_daemon)
add_dependencies(bench_companions rankd)
