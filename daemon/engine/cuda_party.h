/* A party: the channels, on one GPU or several, that share the pieces of one job. */
#ifndef RK_CUDA_PARTY_H
#define RK_CUDA_PARTY_H

#include "daemon/engine/cuda_fleet.h"

/* The pieces that a member should get, so that little is left to wait for at either end. */
enum { RK_PIECES_EACH = 4 };

typedef struct rk_member {
    rk_depot *depot;
    rk_channel *channel;
    char *memory;
} rk_member;

typedef struct rk_party {
    rk_job *job;
    rk_depot *home;
    uint64_t room_bytes; /* the most memory that each member can have */
    unsigned gpu_count, size;
    bool borrowed; /* whether the members are spares, or else the job's own channel alone */
    /* In the fleet's order, in which every party takes its memory, so that none can deadlock. */
    rk_member members[RK_MAX_GPUS * RK_SPARE_CHANNELS];
    rk_pool_block *spill, *blocks[RK_MAX_GPUS];
    pthread_mutex_t lock; /* of the job, while the members run */
} rk_party;

/* Borrows the spares of the home GPU and of idle ones, `most_gpus` at most, wherever each member
 * could have `least_bytes`. It never waits: without the home's, the party is `own` alone. */
void rk_party_gather(rk_party *party, rk_job *job, rk_depot *home, rk_channel *own,
                     unsigned most_gpus, uint64_t least_bytes);
void rk_party_disband(rk_party *party);

/* Waits for that much memory. False, with the job's error set, if it cannot be had. */
bool rk_party_take_memory(rk_party *party, uint64_t member_bytes, uint64_t spill_bytes);

/* Has each member call `task`, which ends with its channel waited for. The first error becomes the
 * job's, and stops the others. Returns whether there was none. */
typedef void rk_party_task(void *context, rk_member *member);
bool rk_party_run(rk_party *party, rk_party_task *task, void *context);

/* The most scratch that any member's GPU needs for bounded arguments. */
uint64_t rk_party_scratch_bytes(const rk_party *party, rk_opcode code, const rk_args *args);

#endif
