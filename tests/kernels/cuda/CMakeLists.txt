rankd_test(cuda_plan SOURCES test_plan.c LIBRARIES rk_cuda_kernels)
rankd_test(cuda_library SOURCES test_library.c
           LIBRARIES rankd_kernels rk_oracle CUDA::cudart_static)
rankd_test(cuda_shared SOURCES test_shared.c LIBRARIES rk_cuda_kernels rk_oracle)
rankd_test(cuda_ferry SOURCES test_ferry.c LIBRARIES rk_cuda_kernels rk_oracle)
rankd_test(cuda_unchecked SOURCES test_unchecked.c LIBRARIES rk_cuda_kernels rk_oracle)
rankd_test(cuda_huge SOURCES test_huge.c LIBRARIES rk_cuda_kernels)
set_tests_properties(cuda_huge PROPERTIES RUN_SERIAL ON)

if(NOT RANKD_CUDA_COMPANIONS)
  return()
endif()
rankd_test(cuda_nvrtc SOURCES test_nvrtc.c LIBRARIES rk_cuda_companions CUDA::nvrtc)
list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_include_dir)
target_compile_definitions(test_cuda_nvrtc PRIVATE RK_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                   RK_TOOLKIT_INCLUDE_DIR="${toolkit_include_dir}")
target_link_options(test_cuda_nvrtc PRIVATE LINKER:--wrap=dlopen)
