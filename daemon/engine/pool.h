/* An engine's working memory: blocks that are kept for the next job, within a limit. */
#ifndef RK_POOL_H
#define RK_POOL_H

#include "daemon/engine/engine.h"

#include <pthread.h>

/* Each large job holds one block, and an engine runs only a few of those at once. */
enum { RK_POOL_BLOCKS = 4 };

typedef struct rk_pool_block {
    char *data; /* NULL in an unused slot */
    uint64_t bytes;
    bool taken;
} rk_pool_block;

typedef struct rk_pool {
    void *(*allocate)(uint64_t bytes); /* NULL if there is no memory */
    void (*release)(void *data, uint64_t bytes);
    pthread_mutex_t lock; /* held while allocating, which is why the figures are atomic */
    pthread_cond_t returned;
    rk_pool_block blocks[RK_POOL_BLOCKS];
    uint64_t limit_bytes;
    _Atomic uint64_t held_bytes, allocations;
} rk_pool;

void rk_pool_init(rk_pool *pool, uint64_t limit_bytes, void *(*allocate)(uint64_t),
                  void (*release)(void *, uint64_t));
void rk_pool_fini(rk_pool *pool);

/* Waits while other jobs hold too much. NULL, with the error set, if it cannot be had at all. */
rk_pool_block *rk_pool_take(rk_pool *pool, uint64_t bytes, rankd_error *error);
void rk_pool_return(rk_pool *pool, rk_pool_block *block);

/* Gives the blocks that no job holds back to the system. */
void rk_pool_trim(rk_pool *pool);

/* Never blocks. */
rk_memory_figures rk_pool_figures(const rk_pool *pool);

#endif
