add_executable(bench_cuda_kernels baselines.cu main.c measure.c timing.c)
target_link_libraries(bench_cuda_kernels PRIVATE rk_bench rk_cuda_kernels rk_oracle)
