/* What every fuzz target defines. A finding is a failed assert() or a sanitizer's report. */
#ifndef RK_FUZZ_H
#define RK_FUZZ_H

#include <assert.h>
#include <rankd_types.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A refusal has a status and says why. */
static inline void fuzz_check_refusal(rankd_status status, const rankd_error *error) {
    assert(status && error->status == status);
    assert(error->message[0] && memchr(error->message, 0, sizeof error->message));
}

#endif
