/* The benchmark's rows. torch_peer.py calls these too, so that PyTorch gets the same data. */
#ifndef RK_BENCH_KEYS_H
#define RK_BENCH_KEYS_H

#include "tests/oracle/keygen.h"

/* Writes rows + 1 offsets. Lengths are spread evenly from `shortest` to `length`, in a random order
 * that is always the same. Unless `giant` is 0, the middle row has that length instead. */
void lay_out_rows(int64_t *offsets, uint64_t rows, uint64_t shortest, uint64_t length,
                  uint64_t giant);

/* Fills each row with keys of its own, on every core. */
void fill_rows(void *keys, rankd_dtype dtype, keygen_kind kind, const int64_t *offsets,
               uint64_t rows);

#endif
