/* Ranking records on a GPU. These are the part of companions.h that is for them. */
#ifndef RK_CUDA_RECORDS_H
#define RK_CUDA_RECORDS_H

#include "kernels/cuda/cuda_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

rankd_status rk_cuda_records_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                  uint64_t *scratch_bytes, rankd_error *error);
rankd_status rk_cuda_records_launch(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                    char *scratch, struct CUstream_st *stream, rankd_error *error);

#ifdef __cplusplus
}
#endif
#endif
