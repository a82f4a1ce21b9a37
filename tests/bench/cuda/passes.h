/* Plain passes over arrays on the GPU: the floor, a digest, and the making of some inputs. */
#ifndef RK_BENCH_PASSES_H
#define RK_BENCH_PASSES_H

#include <cuda_runtime_api.h>
#include <rankd_types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the aligned 16-byte vectors that lie within the bytes. */
cudaError_t read_once(const void *data, size_t bytes, cudaStream_t stream);

/* The same, in a kernel that also writes the vectors of two outputs. */
cudaError_t read_and_write(const void *data, size_t bytes, void *first, size_t first_bytes,
                           void *second, size_t second_bytes, cudaStream_t stream);

/* Makes normal keys of f32 or bf16, and waits for them. */
cudaError_t fill_normal(void *keys, rankd_dtype dtype, uint64_t count, uint64_t seed);

/* Mixes the bytes, which start and end on multiples of 8, into `digest`. Waits for the GPU. */
cudaError_t add_to_digest(const void *data, size_t bytes, uint64_t *digest);

/* Gives each of `count` places its number within its row, on the default stream. */
cudaError_t number_places(int32_t *places, uint64_t count, const int64_t *offsets, uint64_t rows);

/* Narrows `count` drafts to `tokens`, and gives each a row of probabilities that is 1 at the draft
 * and 0 elsewhere, on the default stream. */
cudaError_t mark_drafts(const int64_t *drafts, size_t count, size_t vocabulary, int32_t *tokens,
                        float *probabilities);

#ifdef __cplusplus
}
#endif
#endif
