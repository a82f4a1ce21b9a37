/* Calling a peer whose entry points take the tensors of tvm-ffi and report failure by throwing. */
#pragma once

#include <cstdio>
#include <cuda_runtime_api.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>

constexpr DLDataType F32 = {kDLFloat, 32, 1}, BF16 = {kDLBfloat, 16, 1};
constexpr DLDataType I32 = {kDLInt, 32, 1}, I64 = {kDLInt, 64, 1};

/* A packed matrix on the GPU, or a vector if it has no columns. Its views last as long as it does.
 */
struct Array {
    Array(const void *data, DLDataType dtype, int64_t rows, int64_t columns = 0,
          DLDeviceType device = kDLCUDA)
        : shape{rows, columns}, strides{columns ? columns : 1, 1},
          tensor{const_cast<void *>(data), {device, 0}, columns ? 2 : 1, dtype, shape, strides, 0} {
    }
    Array(const Array &) = delete;
    tvm::ffi::TensorView view() const {
        return &tensor;
    }

    int64_t shape[2], strides[2];
    DLTensor tensor;
};

template <typename Work>
cudaError_t on_stream(cudaStream_t stream, Work work) {
    TVMFFIEnvSetStream(kDLCUDA, 0, stream, nullptr);
    try {
        work();
        return cudaSuccess;
    } catch (const std::exception &error) {
        fprintf(stderr, "%s\n", error.what());
        return cudaErrorUnknown;
    }
}
