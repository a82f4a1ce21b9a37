add_library(rk_cuda_companions STATIC
  companions.cu differences.cu finding.cu group.cu moving.cu reduce.cu restarts.cu rows.cu
  run_sums.cu scan.cu select.cu tree.cu  compiler.c record_cache.c records.c
  ../columns/gather.cu ../columns/reduce.cu ../columns/sort.cu)
target_link_libraries(rk_cuda_companions PUBLIC rk_cuda_kernels ${CMAKE_DL_LIBS})
target_compile_definitions(rk_cuda_companions PRIVATE CCCL_DISABLE_NVTX)
target_compile_options(rk_cuda_companions PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;$<$<BOOL:${RANKD_WERROR}>:-Werror=all-warnings>>)

set(embedded records.cuh record_job.h ../device/ranks.cuh ../device/rows.cuh ../device/job.h
             ../../padded_rows.h ../../../proto/ops/key_order.h)
list(TRANSFORM embedded PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_source_files_properties(compiler.c PROPERTIES OBJECT_DEPENDS "${embedded}"
                                                  COMPILE_OPTIONS -Wa,-I${PROJECT_SOURCE_DIR})
