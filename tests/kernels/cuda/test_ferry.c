/* The ferry moves each crate's bytes and no others, wherever they lie on the host. */
#include "kernels/cuda/ferry.h"
#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/support/runner.h"

#include <string.h>

static const uint32_t sizes[] = {1, 3, 15, 16, 17, 31, 33, 4095, 4096, 4111, 70001, 1500007};

enum { BYTES = 1 << 21, VECTOR = 16 };
enum { TO_GPU, ZEROS, TO_HOST, WAYS };

static char *host, *device;
static char on_device[BYTES], expected_on_host[BYTES], expected_on_device[BYTES];

START_TEST(only_the_crates_cross) {
    const int way = _i % WAYS, skew = _i / WAYS;
    keygen_fill(host, RANKD_U32, BYTES / sizeof(uint32_t), KEYGEN_NORMAL, 1);
    keygen_fill(expected_on_device, RANKD_U32, BYTES / sizeof(uint32_t), KEYGEN_NORMAL, 2);
    memcpy(expected_on_host, host, BYTES);
    ck_assert(!cudaMemcpy(device, expected_on_device, BYTES, cudaMemcpyHostToDevice));

    rk_ferry ferry = {.to_host = way == TO_HOST};
    uint64_t at = VECTOR;
    for (size_t i = 0; i < RK_COUNT(sizes); i++) {
        ferry.crates[ferry.count++] =
            (rk_crate){device + at, way == ZEROS ? NULL : host + at + skew, sizes[i]};
        if (way == TO_GPU)
            memcpy(expected_on_device + at, expected_on_host + at + skew, sizes[i]);
        else if (way == TO_HOST)
            memcpy(expected_on_host + at + skew, expected_on_device + at, sizes[i]);
        else
            memset(expected_on_device + at, 0, sizes[i]);
        at += rk_round_up(sizes[i], VECTOR) + VECTOR;
        /* The first ferries are of one block, and take several crates. */
        if (sizes[i] < 4096 && i % 4 != 3)
            continue;
        ck_assert(!rk_cuda_ferry(&ferry, NULL));
        ferry.count = 0;
    }
    ck_assert(!cudaMemcpy(on_device, device, BYTES, cudaMemcpyDeviceToHost));
    ck_assert(memcmp(on_device, expected_on_device, BYTES) == 0);
    ck_assert(memcmp(host, expected_on_host, BYTES) == 0);
}
END_TEST

int main(void) {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) || !devices)
        return test_skip("there is no GPU");
    if (cudaMallocHost((void **)&host, BYTES) || cudaMalloc((void **)&device, BYTES))
        return 1;
    Suite *suite = suite_create("cuda ferry");
    tcase_add_loop_test(test_case(suite, "crates"), only_the_crates_cross, 0, WAYS * VECTOR);
    return test_run(suite, CK_NOFORK);
}
