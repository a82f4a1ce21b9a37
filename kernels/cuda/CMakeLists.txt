list(PREPEND CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CURRENT_SOURCE_DIR}/keep_report.sh)

add_library(rk_cuda_kernels STATIC
  cuda_kernels.c deliver.cu ferry.cu rankd_kernels.c tuning.c
  sample/job.c sample/plan.c sample/forecast.c sample/launch.cu
  sort/plan.c sort/plan_passes.c sort/launch.cu sort/launch_passes.cu
  topk/plan.c topk/plan_cut.c topk/plan_radix.c topk/launch.cu topk/launch_cut.cu
  topk/launch_radix.cu)
target_include_directories(rk_cuda_kernels PUBLIC ../include)
target_link_libraries(rk_cuda_kernels PUBLIC rk_contract CUDA::cudart_static m)
target_compile_definitions(rk_cuda_kernels PRIVATE CCCL_DISABLE_NVTX)
if(RANKD_WERROR)
  target_compile_options(rk_cuda_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

target_link_options(rk_cuda_kernels INTERFACE ${cxx_runtime})

if(RANKD_CUDA_COMPANIONS)
  add_subdirectory(companions)
endif()
