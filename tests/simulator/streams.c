/* Simulated streams, which put everything off for as long as they may, and their events. */
#include "proto/base/list.h"
#include "proto/ipc/fence.h"
#include "tests/simulator/simulator.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct step {
    rk_link link;
    void (*run)(void *data);
    max_align_t data[];
} step;

struct CUstream_st {
    int device;
    pthread_mutex_t lock; /* one thread may wait for a stream that another polls */
    rk_link steps;
    _Atomic uint64_t queued, done;
};

struct CUevent_st {
    int device;
    cudaStream_t stream; /* NULL until it is recorded */
    uint64_t after;
};

static void *allocate(size_t bytes) {
    void *made = calloc(1, bytes);
    simulator_require(made, "no memory");
    return made;
}

typedef struct word_wait {
    cudaStream_t stream;
    const uint32_t *word;
    uint32_t value;
} word_wait;

/* The latest wait on each GPU. */
static word_wait waits[SIMULATED_GPUS];
static pthread_mutex_t waits_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_waiting(const word_wait *wait) {
    return wait->word && !rk_word_reached(wait->word, wait->value);
}

/* The thread that has queued a wait may be about to release it, so this allows it a moment. */
static void require_no_wait_on(int device, cudaStream_t except) {
    for (int tries = 0;; tries++) {
        pthread_mutex_lock(&waits_lock);
        bool is_free = waits[device].stream == except || !is_waiting(&waits[device]);
        pthread_mutex_unlock(&waits_lock);
        if (is_free)
            return;
        simulator_require(tries < 100, "a stream that waits holds up other work");
        usleep(1000);
    }
}

void simulator_require_no_wait(void) {
    for (int device = 0; device < SIMULATED_GPUS; device++)
        require_no_wait_on(device, NULL);
}

void *simulator_queue(cudaStream_t stream, void (*run)(void *step), size_t bytes) {
    simulator_require(stream->device == simulator_device(), "a stream's GPU is not current");
    require_no_wait_on(stream->device, stream);
    step *made = allocate(sizeof *made + bytes);
    made->run = run;
    pthread_mutex_lock(&stream->lock);
    rk_list_append(&stream->steps, &made->link);
    stream->queued++;
    pthread_mutex_unlock(&stream->lock);
    return made->data;
}

static void pass_wait(void *wait) {
    (void)wait;
}

int simulator_await_word(cudaStream_t stream, void *word, uint32_t value, unsigned flags) {
    simulator_require(!flags && simulator_reach(word, sizeof value).is_pinned, "a bad wait");
    word_wait wait = {stream, word, value};
    *(word_wait *)simulator_queue(stream, pass_wait, sizeof wait) = wait;
    pthread_mutex_lock(&waits_lock);
    waits[stream->device] = wait;
    pthread_mutex_unlock(&waits_lock);
    return 0;
}

typedef struct word_write {
    uint32_t *word;
    uint32_t value;
} word_write;

static void run_write(void *data) {
    const word_write *asked = data;
    __atomic_store_n(asked->word, asked->value, __ATOMIC_RELEASE);
}

int simulator_write_word(cudaStream_t stream, void *word, uint32_t value, unsigned flags) {
    simulator_require(!flags && simulator_reach(word, sizeof value).is_pinned, "a bad write");
    *(word_write *)simulator_queue(stream, run_write, sizeof(word_write)) =
        (word_write){word, value};
    return 0;
}

/* Stops early at a word that has yet to rise. */
static void run_through(cudaStream_t stream, uint64_t count) {
    pthread_mutex_lock(&stream->lock);
    for (; stream->done < count; stream->done++) {
        step *first = RK_CONTAINER(rk_list_pop(&stream->steps), step, link);
        if (first->run == pass_wait && is_waiting((word_wait *)first->data)) {
            rk_list_insert_after(&stream->steps, &first->link);
            break;
        }
        first->run(first->data);
        free(first);
    }
    pthread_mutex_unlock(&stream->lock);
}

void simulator_drain(cudaStream_t stream) {
    require_no_wait_on(stream->device, NULL);
    run_through(stream, stream->queued);
}

SIMULATED(cudaError_t, cudaStreamCreateWithPriority)
(cudaStream_t *stream, unsigned flags, int priority) {
    (void)flags, (void)priority;
    *stream = allocate(sizeof **stream);
    (*stream)->device = simulator_device();
    pthread_mutex_init(&(*stream)->lock, NULL);
    rk_list_init(&(*stream)->steps);
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaStreamDestroy)(cudaStream_t stream) {
    simulator_require(stream->done == stream->queued, "a stream was never waited for");
    pthread_mutex_lock(&waits_lock);
    if (waits[stream->device].stream == stream)
        waits[stream->device] = (word_wait){0};
    pthread_mutex_unlock(&waits_lock);
    free(stream);
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaStreamSynchronize)(cudaStream_t stream) {
    simulator_drain(stream);
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaStreamQuery)(cudaStream_t stream) {
    if (stream == cudaStreamLegacy && simulator_is_lost())
        return cudaErrorLaunchFailure;
    if (stream == cudaStreamLegacy || stream->done == stream->queued)
        return cudaSuccess;
    run_through(stream, stream->done + 1);
    return cudaErrorNotReady;
}

SIMULATED(cudaError_t, cudaEventCreateWithFlags)(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    *event = allocate(sizeof **event);
    (*event)->device = simulator_device();
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaEventDestroy)(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaEventRecord)(cudaEvent_t event, cudaStream_t stream) {
    simulator_require(event->device == stream->device, "an event is of another GPU");
    event->stream = stream;
    event->after = stream->queued;
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaEventSynchronize)(cudaEvent_t event) {
    if (event->stream)
        run_through(event->stream, event->after);
    return cudaSuccess;
}

SIMULATED(cudaError_t, cudaEventElapsedTime)(float *ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = 0;
    if (!start->stream || !end->stream)
        return cudaErrorInvalidResourceHandle;
    return end->stream->done < end->after ? cudaErrorNotReady : cudaSuccess;
}
