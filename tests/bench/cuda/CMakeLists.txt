add_library(rk_bench_baselines STATIC baselines.cu)
target_link_libraries(rk_bench_baselines PUBLIC rk_cuda_kernels)

add_executable(bench_cuda_kernels main.c measure.c timing.c)
target_link_libraries(bench_cuda_kernels PRIVATE rk_bench rk_bench_baselines rk_oracle)
