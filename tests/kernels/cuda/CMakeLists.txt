rankd_test(cuda_plan SOURCES test_plan.c LIBRARIES rk_cuda_kernels)
rankd_test(cuda_unchecked SOURCES test_unchecked.c LIBRARIES rk_cuda_kernels rk_oracle)
