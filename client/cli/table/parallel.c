/* Runs numbered tasks on all cores. */
#include "client/cli/table/parallel.h"

#include "proto/base/size.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { STACK_BYTES = 1 << 19 }; /* the default would use up a small RLIMIT_AS */

typedef struct tasks {
    size_t count;
    parallel_work *work;
    parallel_finish *finish;
    void *context;
    atomic_size_t next;
    atomic_uint next_seat;
    pthread_mutex_t lock; /* guards what follows */
    /* A thread has one task at a time, so no two wait on the same one of these. */
    pthread_cond_t turns[PARALLEL_MOST_SEATS];
    size_t finished;
    rankd_status status;
} tasks;

unsigned parallel_seats(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores))
        return PARALLEL_MOST_SEATS; /* there are more cores than the set can hold */
    return (unsigned)rk_min((uint64_t)CPU_COUNT(&cores), PARALLEL_MOST_SEATS);
}

static bool finish_in_turn(tasks *all, size_t index, unsigned seat) {
    pthread_mutex_lock(&all->lock);
    while (all->finished != index)
        pthread_cond_wait(&all->turns[index % PARALLEL_MOST_SEATS], &all->lock);
    rankd_status status = all->status;
    pthread_mutex_unlock(&all->lock);
    if (!status)
        status = all->finish(all->context, index, seat);
    pthread_mutex_lock(&all->lock);
    all->status = status;
    pthread_cond_signal(&all->turns[++all->finished % PARALLEL_MOST_SEATS]);
    pthread_mutex_unlock(&all->lock);
    return !status;
}

static void *take_tasks(void *context) {
    tasks *all = context;
    unsigned seat = all->next_seat++;
    for (size_t index; (index = all->next++) < all->count;) {
        all->work(all->context, index, seat);
        if (all->finish && !finish_in_turn(all, index, seat))
            break;
    }
    return NULL;
}

rankd_status parallel_run_in_order(size_t count, parallel_work *work, parallel_finish *finish,
                                   void *context) {
    tasks all = {count, work, finish, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < PARALLEL_MOST_SEATS; i++)
        pthread_cond_init(&all.turns[i], NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t threads[PARALLEL_MOST_SEATS];
    size_t started = 0, seats = rk_min(count, parallel_seats());
    while (started + 1 < seats && !pthread_create(&threads[started], &attributes, take_tasks, &all))
        started++;
    pthread_attr_destroy(&attributes);
    take_tasks(&all);
    while (started)
        pthread_join(threads[--started], NULL);
    return all.status;
}

void parallel_run(size_t count, parallel_work *work, void *context) {
    parallel_run_in_order(count, work, NULL, context);
}
