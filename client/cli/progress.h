/* The progress bar. It is drawn on stderr if that is a terminal, once a task has taken a moment. */
#ifndef RK_CLI_PROGRESS_H
#define RK_CLI_PROGRESS_H

#include <stdint.h>

/* Starts a task of `total_steps`, or with 0 one of unknown length. Each step gets it through
 * `step_bytes` of its input. */
void progress_begin(const char *label, uint64_t total_steps, double step_bytes);
void progress_relabel(const char *label);
/* Does nothing outside a task. */
void progress_add(uint64_t steps);
void progress_end(void);

/* Makes way for other text, until the next step. A signal handler may call it. */
void progress_erase(void);

#endif
