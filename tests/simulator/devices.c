/* The simulated GPUs' descriptions, and which of them a thread is on. */
#include "kernels/cuda/cuda_kernels.h"
#include "proto/ipc/driver.h"
#include "tests/simulator/simulator.h"

#include <stdio.h>
#include <stdlib.h>

static _Thread_local int current;

void simulator_abort(const char *what) {
    fprintf(stderr, "simulator: %s\n", what);
    abort();
}

int simulator_device(void) {
    return current;
}

typedef struct driver_state {
    int version, gpus, start_error;
} driver_state;

/* A test changes these three numbers in the file that RANKD_SIMULATED_DRIVER names. */
static driver_state driver_now(void) {
    const char *path = getenv("RANKD_SIMULATED_DRIVER");
    if (!path)
        return (driver_state){CUDART_VERSION, SIMULATED_GPUS, cudaSuccess};
    char text[64], *at = text;
    FILE *file = fopen(path, "re");
    simulator_require(file && fgets(text, sizeof text, file), "the driver's file is unreadable");
    fclose(file);
    driver_state state;
    state.version = (int)strtol(at, &at, 10);
    state.gpus = (int)strtol(at, &at, 10);
    state.start_error = (int)strtol(at, &at, 10);
    return state;
}

bool simulator_is_lost(void) {
    return current >= driver_now().gpus;
}

SIMULATED(cudaError_t, cudaDriverGetVersion)(int *version) {
    *version = driver_now().version;
    return cudaSuccess;
}

/* As with CUDA, the first answer holds for the life of the process. */
SIMULATED(cudaError_t, cudaGetDeviceCount)(int *count) {
    static driver_state first;
    if (!first.version)
        first = driver_now();
    *count = first.gpus;
    return first.start_error ? first.start_error : first.gpus ? cudaSuccess : cudaErrorNoDevice;
}

SIMULATED(cudaError_t, cudaSetDevice)(int ordinal) {
    if (ordinal >= SIMULATED_GPUS)
        return cudaErrorInvalidDevice;
    current = ordinal;
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaGetLastError)(void) {
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaGetDeviceProperties)(struct cudaDeviceProp *properties, int ordinal) {
    (void)ordinal;
    *properties = (struct cudaDeviceProp){.name = "a simulated GPU",
                                          .totalGlobalMem = SIMULATED_MEMORY_BYTES};
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaDeviceGetStreamPriorityRange)(int *lowest, int *highest) {
    *lowest = *highest = 0;
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaDeviceEnablePeerAccess)(int peer, unsigned flags) {
    (void)flags;
    simulator_require(peer != current, "a GPU is its own peer");
    return peer == SIMULATED_GPUS - 1 ? cudaErrorPeerAccessUnsupported : cudaSuccess;
}

/* They differ, so that one job is planned in several ways. */
SIMULATED(rankd_status, rankd_gpu_open)(int ordinal, rankd_gpu **gpu, rankd_error *error) {
    (void)error;
    *gpu = malloc(sizeof **gpu);
    simulator_require(*gpu, "no memory");
    **gpu = ordinal % 2 ? (rankd_gpu){80, 108, 163 << 10, false, NULL}
                        : (rankd_gpu){90, 132, 227 << 10, true, NULL};
    return RANKD_OK;
}

SIMULATED(rankd_status, rk_driver_load)(rankd_error *error) {
    (void)error;
    rk_driver.await_word = simulator_await_word;
    rk_driver.write_word = simulator_write_word;
    return RANKD_OK;
}

SIMULATED(rankd_status, rk_driver_uuid)
(int ordinal, char text[RK_UUID_TEXT_BYTES], rankd_error *error) {
    (void)error;
    snprintf(text, RK_UUID_TEXT_BYTES, "GPU-simulated-%d", ordinal);
    return RANKD_OK;
}
