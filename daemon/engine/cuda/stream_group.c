/* Borrowing streams and memory for one job, and running them side by side. */
#include "daemon/engine/cuda/stream_group.h"

#include "kernels/cpu/team.h"

static bool borrow(rk_gpu_state *state, uint64_t least_bytes, uint64_t *room_bytes) {
    if (atomic_exchange(&state->lent, true))
        return false;
    uint64_t each_bytes = rk_gpu_state_room(state, UINT64_MAX) / RK_SPARE_STREAMS;
    each_bytes -= each_bytes % RK_CUDA_ALIGNMENT;
    if (each_bytes < least_bytes) {
        state->lent = false;
        return false;
    }
    *room_bytes = rk_min(*room_bytes, each_bytes);
    return true;
}

void rk_stream_group_init(rk_stream_group *group, rk_job *job, rk_gpu_state *home,
                          rk_copy_stream *own, unsigned most_gpus, uint64_t least_bytes) {
    *group = (rk_stream_group){.job = job, .home = home, .room_bytes = UINT64_MAX, .gpu_count = 1};
    pthread_mutex_init(&group->lock, NULL);
    group->borrowed = borrow(home, least_bytes, &group->room_bytes);
    if (!group->borrowed) {
        group->room_bytes = rk_pool_most_for_a_job(&home->pool);
        group->members[group->size++] = (rk_group_member){home, own, NULL};
        return;
    }
    /* All get pieces of one size, so a GPU with much less room would hold the others back. */
    least_bytes = rk_max(least_bytes, group->room_bytes / 4);
    rk_gpu_set *set = home->set;
    for (rk_gpu_state *state = set->states; state < set->states + set->count; state++) {
        if (state != home && (group->gpu_count == most_gpus || state->large_jobs ||
                              !borrow(state, least_bytes, &group->room_bytes)))
            continue;
        group->gpu_count += state != home;
        for (size_t i = 0; i < RK_SPARE_STREAMS; i++)
            group->members[group->size++] = (rk_group_member){state, &state->spares[i], NULL};
    }
}

static rk_group_member *first_member_of(rk_stream_group *group, unsigned gpu) {
    return &group->members[(size_t)gpu * RK_SPARE_STREAMS];
}

void rk_stream_group_fini(rk_stream_group *group) {
    for (unsigned gpu = 0; gpu < group->gpu_count; gpu++) {
        rk_gpu_state *state = first_member_of(group, gpu)->state;
        if (group->blocks[gpu])
            rk_pool_return(&state->pool, group->blocks[gpu]);
        if (group->borrowed)
            state->lent = false;
    }
    if (group->spill)
        rk_pool_return(&group->home->set->spill, group->spill);
    pthread_mutex_destroy(&group->lock);
}

bool rk_stream_group_take_memory(rk_stream_group *group, uint64_t member_bytes,
                                 uint64_t spill_bytes) {
    rk_pool *spill = &group->home->set->spill;
    if (spill_bytes && !(group->spill = rk_pool_take(spill, spill_bytes, group->job)))
        return false;
    unsigned each = group->size / group->gpu_count;
    if (each > 1)
        member_bytes = rk_round_up(member_bytes, RK_CUDA_ALIGNMENT);
    for (unsigned gpu = 0; gpu < group->gpu_count; gpu++) {
        rk_group_member *members = first_member_of(group, gpu);
        group->blocks[gpu] =
            rk_gpu_state_take(members->state, rk_mul(each, member_bytes), group->job);
        if (!group->blocks[gpu])
            return false;
        for (unsigned i = 0; i < each; i++)
            members[i].memory = group->blocks[gpu]->data + i * member_bytes;
    }
    return true;
}

typedef struct group_task {
    rk_stream_group *group;
    rk_stream_group_task *task;
    void *context;
} group_task;

static void run_member(void *context, size_t index, unsigned seat) {
    (void)seat;
    const group_task *asked = context;
    rk_stream_group *group = asked->group;
    rk_group_member *member = &group->members[index];
    rk_copy_stream_begin(member->stream, member->state, group->job);
    asked->task(asked->context, member);
    pthread_mutex_lock(&group->lock);
    rk_copy_stream_end(member->stream, group->job);
    if (group->job->error.status)
        group->job->stop = true;
    pthread_mutex_unlock(&group->lock);
}

bool rk_stream_group_run(rk_stream_group *group, rk_stream_group_task *task, void *context) {
    rk_team team = {group->home->set->thread_pool, group->size, NULL};
    rk_team_run(&team, group->size, run_member, &(group_task){group, task, context});
    return !group->job->error.status;
}

uint64_t rk_stream_group_scratch_bytes(const rk_stream_group *group, rk_opcode code,
                                       const rk_args *args) {
    uint64_t most = 0;
    for (unsigned i = 0; i < group->size; i += RK_SPARE_STREAMS) {
        rankd_plan plan;
        bool planned = !rk_cuda_plan(group->members[i].state->gpu, code, args, NULL, &plan, NULL);
        most = rk_max(most, planned ? plan.scratch_bytes : RK_SIZE_OVERFLOW);
    }
    return most;
}
