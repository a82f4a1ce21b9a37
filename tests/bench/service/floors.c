/* What no daemon could beat: the socket, the launch and PCIe with nothing round them. */
#include "tests/bench/cuda/passes.h"
#include "tests/bench/service/service.h"
#include "tests/support/bench.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 64 };

typedef struct bare_server {
    int sockets[2];
    const void *data;
    size_t size;
} bare_server;

static void require_cuda(cudaError_t result) {
    bench_require(result == cudaSuccess, cudaGetErrorString(result), NULL);
}

static void *serve(void *context) {
    const bare_server *server = context;
    cudaStream_t stream;
    require_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (char message[MESSAGE_BYTES]; read(server->sockets[1], message, sizeof message) > 0;) {
        require_cuda(read_once(server->data, server->size, stream));
        require_cuda(cudaStreamSynchronize(stream));
        bench_require(write(server->sockets[1], message, sizeof message) > 0, "the floor's reply",
                      NULL);
    }
    cudaStreamDestroy(stream);
    return NULL;
}

static void call_server(void *context) {
    int socket = ((const bare_server *)context)->sockets[0];
    char message[MESSAGE_BYTES] = {0};
    bench_require(write(socket, message, sizeof message) > 0 &&
                      read(socket, message, sizeof message) > 0,
                  "the floor's call", NULL);
}

char *copies_on_gpu(const void *bytes, size_t size, size_t count) {
    char *copies;
    require_cuda(cudaMalloc((void **)&copies, count * size));
    for (size_t i = 0; i < count; i++)
        require_cuda(cudaMemcpy(copies + i * size, bytes, size, cudaMemcpyHostToDevice));
    require_cuda(cudaDeviceSynchronize());
    return copies;
}

double floor_socket_and_kernel_us(void *bytes, size_t size, unsigned pause_us) {
    bare_server server = {.data = bytes, .size = size};
    pthread_t thread = 0;
    struct cudaPointerAttributes where;
    require_cuda(cudaPointerGetAttributes(&where, bytes));
    bool on_host = where.type == cudaMemoryTypeUnregistered;
    if (on_host)
        require_cuda(cudaHostRegister(bytes, size, cudaHostRegisterMapped));
    bench_require(!socketpair(AF_UNIX, SOCK_STREAM, 0, server.sockets) &&
                      !pthread_create(&thread, NULL, serve, &server),
                  "starting the floor's server", NULL);
    double us = median_call_us(call_server, &server, pause_us);
    close(server.sockets[0]);
    pthread_join(thread, NULL);
    close(server.sockets[1]);
    if (on_host)
        require_cuda(cudaHostUnregister(bytes));
    return us;
}

double floor_pcie_round_trip_us(size_t size) {
    enum { REPEATS = 5 };
    void *host, *device;
    require_cuda(cudaMallocHost(&host, size));
    require_cuda(cudaMalloc(&device, size));
    double samples[REPEATS];
    for (size_t i = 0; i < REPEATS; i++) {
        double start = bench_now_us();
        require_cuda(cudaMemcpy(device, host, size, cudaMemcpyHostToDevice));
        require_cuda(cudaMemcpy(host, device, size, cudaMemcpyDeviceToHost));
        samples[i] = bench_now_us() - start;
    }
    cudaFree(device);
    cudaFreeHost(host);
    return bench_quantile(samples, REPEATS, 0.5);
}
