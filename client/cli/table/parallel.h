/* Runs numbered tasks on all cores. */
#ifndef RK_CLI_PARALLEL_H
#define RK_CLI_PARALLEL_H

#include <rankd_types.h>

enum { PARALLEL_MOST_SEATS = 64 };

/* `seat` numbers the threads from 0, so that each can have memory of its own. */
typedef void parallel_work(void *context, size_t index, unsigned seat);
typedef rankd_status parallel_finish(void *context, size_t index, unsigned seat);

unsigned parallel_seats(void);

/* Returns when every task and every thread has ended. */
void parallel_run(size_t count, parallel_work *work, void *context);

/* After a task's work its thread calls `finish`, one at a time and in the order of the tasks. The
 * first that fails stops the rest. */
rankd_status parallel_run_in_order(size_t count, parallel_work *work, parallel_finish *finish,
                                   void *context);

#endif
