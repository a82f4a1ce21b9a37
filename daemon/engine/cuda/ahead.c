/* Queueing a standing request's next step ahead of time, so that starting it takes one store. */
#include "daemon/engine/cuda/ahead.h"

#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/slow_calls.h"
#include "proto/ops/shape.h"

#include <sched.h>
#include <string.h>

/* One block delivers the outputs, so they must be few. */
#define OWN_ARRAYS_BYTES RK_KIB(32)
#define SCRATCH_BYTES RK_MIB(8)
/* A kernel may read this much over PCIe several times. It is a seed for each of 2,048 rows. */
#define SMALL_INPUT_BYTES RK_KIB(16)

static void begin_quick_calls(void) {
    while (!rk_quick_calls_try_begin())
        sched_yield();
}

cudaError_t rk_ahead_init(rk_ahead *ahead, int priority) {
    begin_quick_calls();
    cudaError_t result = rk_gate_init(&ahead->gate, priority);
    rk_quick_calls_end();
    if (!result)
        result = cudaMallocHost((void **)&ahead->staging, OWN_ARRAYS_BYTES);
    return result ? result : cudaMalloc((void **)&ahead->device, OWN_ARRAYS_BYTES + SCRATCH_BYTES);
}

void rk_ahead_fini(rk_ahead *ahead) {
    if (!ahead->gate.stream)
        return;
    begin_quick_calls();
    rk_gate_fini(&ahead->gate);
    rk_quick_calls_end();
    cudaFree(ahead->device);
    cudaFreeHost(ahead->staging);
}

/* Whether the host has nothing to do for the array at each step. An inline input never changes. */
static bool needs_no_host(const rk_job *job, size_t index, const rankd_plan *plan) {
    rk_extent extent = job->extents[index];
    rk_place place = job->places[index];
    if (place == RK_PLACE_SHARED)
        return false;
    if (job->operation->arrays[index].role == RK_OUTPUT) /* its gaps would be overwritten */
        return rk_shape_runs(&job->args.any.shape, extent).length == extent.bytes;
    return place != RK_PLACE_PINNED || plan->reads_once || extent.bytes <= SMALL_INPUT_BYTES;
}

/* Moves the inline inputs and the outputs to the stream's own memory. The outputs there begin as
 * zeros, so that what a kernel leaves unwritten shows nobody else's bytes. */
static bool place_arrays(rk_ahead *ahead, const rk_job *job) {
    const rk_operation *operation = job->operation;
    uint64_t used = 0;
    ahead->args = job->args;
    ahead->delivery.count = 0;
    ahead->delivery.to_host = false;
    for (size_t i = 0; i < operation->array_count; i++) {
        uint64_t bytes = job->extents[i].bytes;
        bool is_output = operation->arrays[i].role == RK_OUTPUT;
        if (bytes && !needs_no_host(job, i, &ahead->layout.plan))
            return false;
        if (!bytes || (!is_output && job->places[i] != RK_PLACE_INLINE))
            continue;
        uint64_t room = rk_round_up(bytes, RK_CUDA_ALIGNMENT);
        if (room > OWN_ARRAYS_BYTES - used || ahead->delivery.count == RK_MOST_PARCELS)
            return false;
        void *array = rk_args_get(operation, &job->args, i);
        memset(ahead->staging + used, 0, room);
        if (is_output)
            ahead->delivery.parcels[ahead->delivery.count++] =
                (rk_parcel){array, ahead->device + used, (uint32_t)bytes};
        else
            memcpy(ahead->staging + used, array, bytes);
        ahead->delivery.to_host |= is_output && job->places[i] != RK_PLACE_DEVICE;
        rk_args_set(operation, &ahead->args, i, ahead->device + used);
        used += room;
    }
    return ahead->delivery.count &&
           rk_cuda_check(cudaMemcpyAsync(ahead->device, ahead->staging, used,
                                         cudaMemcpyHostToDevice, ahead->gate.stream),
                         "copying to the GPU", &(rankd_error){0});
}

/* Returns whether such steps can be queued ahead. A control array rules that out, since the host
 * must check it before each launch. */
static bool plan(rk_ahead *ahead, const rankd_gpu *gpu, const rk_job *job) {
    const rk_cuda_kernel *kernel = rk_cuda_kernel_of(job->operation->code);
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->control_copies[i])
            return false;
    rk_job bounded = *job;
    ahead->delivery.early = gpu->architecture >= 90;
    bool ranks = job->operation->ranks_rows || job->operation->ranks_groups;
    return ranks && kernel && !kernel->may_block && !rk_job_has_outcome(job) &&
           rk_cuda_lay_out(gpu, &bounded, &ahead->layout) &&
           ahead->layout.plan.scratch_bytes <= SCRATCH_BYTES && place_arrays(ahead, &bounded);
}

/* Queues the step that `args` describes, behind the gate. */
static bool queue(rk_ahead *ahead, const rk_job *job) {
    rk_gate *gate = &ahead->gate;
    if (!rk_gate_shut(gate))
        return false;
    rk_delivery *delivery = &ahead->delivery;
    delivery->ticket = gate->ticket;
    delivery->wanted = &gate->words->wanted;
    delivery->delivered = &gate->words->delivered;
    delivery->step = job->step.word_is_pinned ? job->step.word : NULL;
    rankd_error error = {0}; /* a step that is launched in the usual way will meet it again */
    rk_cuda_work work = {&ahead->layout.plan, job->operation->code, &ahead->args,
                         ahead->device + OWN_ARRAYS_BYTES, .stream = gate->stream};
    if (!ahead->layout.kernel->launch(&work, &error) &&
        rk_cuda_check(rk_cuda_deliver(delivery, gate->stream), "delivering", &error))
        return true;
    ahead->state = RK_AHEAD_UNSUITED;
    rk_gate_withdraw(gate);
    return false;
}

/* Queues a step that has come already, so that the next can follow it on the same stream. */
static bool queue_now(rk_ahead *ahead, const rankd_gpu *gpu, rk_job *job) {
    if (ahead->state == RK_AHEAD_UNPLANNED)
        ahead->state = plan(ahead, gpu, job) ? RK_AHEAD_PLANNED : RK_AHEAD_UNSUITED;
    if (ahead->state == RK_AHEAD_UNSUITED)
        return false;
    uint64_t *entropy = rk_args_entropy(job->operation, &ahead->args);
    if (entropy)
        *entropy = *rk_args_entropy(job->operation, &job->args);
    return queue(ahead, job);
}

bool rk_ahead_start(rk_ahead *ahead, const rankd_gpu *gpu, rk_job *job, bool may_queue) {
    uint64_t rows = job->args.any.shape.rows;
    bool is_expected = job->step.series && job->step.series == ahead->expected.series &&
                       job->step.number == ahead->expected.number && rows == ahead->rows;
    ahead->expected = job->step;
    ahead->expected.number++;
    ahead->rows = rows;
    if (!is_expected || job->stop) {
        ahead->state = RK_AHEAD_UNPLANNED;
        rk_gate_withdraw(&ahead->gate);
        return false;
    }
    bool was_queued = rk_gate_pass(&ahead->gate);
    if (!was_queued && !(may_queue && queue_now(ahead, gpu, job) && rk_gate_pass(&ahead->gate)))
        return false;
    ahead->job = job;
    ahead->ticket = ahead->gate.ticket;
    ahead->passed_ns = rk_now_ns();
    job->route = was_queued ? "queued-ahead" : ahead->layout.plan.route;
    if (may_queue) {
        rk_step_advance(job->operation, &ahead->args, &(rk_step){0}, rows);
        queue(ahead, job);
    }
    return true;
}

rk_job *rk_ahead_poll(rk_ahead *ahead) {
    rk_job *job = ahead->job;
    if (!job)
        return NULL;
    uint64_t took_ns = rk_now_ns() - ahead->passed_ns;
    if (__atomic_load_n(&ahead->gate.words->delivered, __ATOMIC_ACQUIRE) == ahead->ticket) {
        job->step.is_signalled = job->step.word_is_pinned;
    } else {
        cudaError_t result =
            took_ns < RK_ASK_CUDA_AFTER_NS ? cudaSuccess : cudaStreamQuery(ahead->gate.stream);
        if (result == cudaErrorNotReady || rk_cuda_check(result, "running the job", &job->error))
            return NULL;
    }
    job->kernel_ns = took_ns;
    ahead->job = NULL;
    return job;
}
