/* The progress bar. It is drawn on stderr if that is a terminal, once a task has taken a moment. */
#ifndef RK_CLI_PROGRESS_H
#define RK_CLI_PROGRESS_H

#include <stdint.h>

/* Starts a task of `total_steps`, or of unknown length if that is 0. For the rate, each step counts
 * as `step_bytes` of input. */
void progress_begin(const char *label, uint64_t total_steps, double step_bytes);
void progress_relabel(const char *label);
/* Does nothing outside a task. Several threads may call it at once. */
void progress_add(uint64_t steps);
void progress_end(void);

/* Erases the bar until the next step, so that other text can be printed. It is safe in a signal
 * handler. */
void progress_erase(void);

#endif
