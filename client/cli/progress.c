/* The progress bar. */
#include "client/cli/progress.h"

#include "client/cli/clock.h"
#include "client/cli/display.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

enum { FIRST_DRAW_MS = 300, REDRAW_MS = 100, MOST_CELLS = 24, USUAL_COLUMNS = 80 };

static struct {
    const char *label; /* NULL if nothing is to be drawn */
    double total_steps, steps, step_bytes;
    double start_ms, next_draw_ms;
} task;

static volatile sig_atomic_t is_shown;

void progress_begin(const char *label, uint64_t total_steps, double step_bytes) {
    const char *terminal = getenv("TERM");
    bool can_draw = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    task.label = can_draw ? label : NULL;
    task.total_steps = (double)total_steps;
    task.steps = 0;
    task.step_bytes = step_bytes;
    task.start_ms = now_us() / 1e3;
    task.next_draw_ms = task.start_ms + FIRST_DRAW_MS;
}

void progress_relabel(const char *label) {
    task.label = task.label ? label : NULL;
}

/* A line that wrapped could not be drawn over. */
static int usable_columns(void) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1;
}

static void draw(double elapsed_ms) {
    enum { TEXT_COLUMNS = 50 };
    char line[160], bar[MOST_CELLS + 1] = "";
    double bytes = task.steps * task.step_bytes;
    display rate = display_size((uint64_t)(bytes / elapsed_ms * 1e3));
    int columns = usable_columns(), cells = (int)fmax(fmin(columns - TEXT_COLUMNS, MOST_CELLS), 1);
    if (task.total_steps) {
        double done = fmin(task.steps / task.total_steps, 1);
        memset(bar, '#', (size_t)(done * cells));
        snprintf(line, sizeof line, "%-9s [%-*s] %3d%%  %.12s/s  %.16s left", task.label, cells,
                 bar, (int)(done * 100), rate.text,
                 display_time(fmax(elapsed_ms * (1 - done) / done, 1e3) * 1e6).text);
    } else {
        snprintf(line, sizeof line, "%-9s %.12s  %.12s/s", task.label,
                 display_size((uint64_t)bytes).text, rate.text);
    }
    is_shown = true;
    fprintf(stderr, CLEAR_LINE "%.*s", columns, line);
}

void progress_add(uint64_t steps) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    task.steps += (double)steps;
    double at_ms = task.label && steps ? now_us() / 1e3 : -INFINITY;
    if (at_ms >= task.next_draw_ms) {
        task.next_draw_ms = at_ms + REDRAW_MS;
        draw(at_ms - task.start_ms);
    }
    pthread_mutex_unlock(&lock);
}

void progress_end(void) {
    task.label = NULL;
    progress_erase();
}

void progress_erase(void) {
    if (is_shown)
        (void)!write(STDERR_FILENO, CLEAR_LINE, strlen(CLEAR_LINE));
    is_shown = false;
}
