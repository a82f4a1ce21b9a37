/* The soak: a daemon of its own, and a crowd of clients of which some are killed, stopped, greedy
 * or up to no good. It fails on a wrong answer, a refusal of a modest client, a restart of the
 * daemon, anything that grows, and an unclean exit. */
#include "proto/base/quantity.h"
#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/soak/clients.h"
#include "tests/soak/gauges.h"
#include "tests/support/bench.h"
#include "tests/support/daemon.h"
#include "tests/support/runner.h"

#include <assert.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first clients are never killed, so that one that waits for a lost reply is found out. */
enum { CLIENT_COUNT = 64, SPARED_CLIENTS = 16, ROGUE_PERIOD = 8 };
/* The greedy clients and the hoarder come after those. */
enum { HOARDER = CLIENT_COUNT + GREEDY_CLIENTS, PROCESS_COUNT };
/* The part of the run, at its end, that has a hoarder. */
#define HOARDED_SHARE 0.25

/* On a GPU, pinning a region, allocating a buffer and compiling for a new layout of records each
 * take far longer than a request, so there are fewer of them. */
static const soak_state cpu_pace = {.churn_period = 2000, .greedy_rest = 4, .hoard_s = 60};
static const soak_state gpu_pace = {.churn_period = 10000, .greedy_rest = 9, .hoard_s = 1};

static const char *engine = "cpu";
static uint64_t wanted_requests = 1000000, most_seconds = UINT64_MAX;

static test_daemon daemon_process;
static soak_state *soak;
static uint64_t random_state;
static pid_t clients[PROCESS_COUNT], stalled;

static double now_s(void) {
    return bench_now_us() / 1e6;
}

static void read_flags(int argc, char **argv) {
    static const struct option flags[] = {{"engine", required_argument, NULL, 'e'},
                                          {"requests", required_argument, NULL, 'r'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {0}};
    bool valid = true;
    for (int flag; valid && (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == 'e')
            engine = optarg;
        else
            valid =
                flag != '?' &&
                rk_quantity_parse(optarg, false, flag == 'r' ? &wanted_requests : &most_seconds);
    }
    if (!valid || optind < argc || !wanted_requests || !most_seconds)
        errx(2, "usage: soak [--engine cpu|cuda|auto] [--requests N] [--seconds AT_MOST]");
}

static void spawn(size_t number) {
    uint64_t seed = keygen_next(&random_state);
    clients[number] = fork();
    if (clients[number] < 0)
        err(EXIT_FAILURE, "fork");
    if (clients[number])
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (number == HOARDER)
        client_hoard(soak);
    else if (number >= CLIENT_COUNT)
        client_be_greedy(soak, seed, number - CLIENT_COUNT);
    else
        (number % ROGUE_PERIOD ? client_behave : client_misbehave)(soak, seed);
    _exit(EXIT_SUCCESS);
}

/* Returns false unless it ended as it was meant to. One that fails has said why. */
static bool reap(size_t number, bool kill_it) {
    int status = 0;
    assert(clients[number] > 0);
    if (kill_it)
        kill(clients[number], SIGKILL);
    waitpid(clients[number], &status, 0);
    clients[number] = 0;
    return !status || (kill_it && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void end_stall(void) {
    if (stalled)
        kill(stalled, SIGCONT);
    stalled = 0;
}

static bool disturb(void) {
    end_stall();
    size_t victim = SPARED_CLIENTS + keygen_next(&random_state) % (CLIENT_COUNT - SPARED_CLIENTS);
    bool sound = reap(victim, true);
    spawn(victim);
    stalled = clients[keygen_next(&random_state) % CLIENT_COUNT];
    kill(stalled, SIGSTOP);
    soak->tallies[TALLY_KILLED]++;
    soak->tallies[TALLY_STALLED]++;
    return sound;
}

static bool has_anyone_exited(void) {
    siginfo_t child = {0};
    waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
    if (child.si_pid)
        warnx("%s has ended, with %s %d",
              child.si_pid == daemon_process.pid ? "the daemon" : "a client",
              child.si_code == CLD_EXITED ? "status" : "signal", child.si_status);
    return child.si_pid;
}

/* A restart keeps the process id, but ends every connection, and the observer never makes another.
 */
static bool has_restarted(rankd_client *observer) {
    rankd_stats *stats;
    rankd_error error;
    if (rankd_stats_fetch(observer, &stats, &error)) {
        warnx("the daemon has restarted, or refuses a modest client: %s", error.message);
        return true;
    }
    rankd_stats_free(stats);
    return false;
}

/* Lets the clients work for a moment, and disturbs the crowd if it is there. */
static bool watch(void) {
    usleep(2000);
    bool sound = !has_anyone_exited();
    while (sound && !soak->ending &&
           soak->tallies[TALLY_KILLED] < soak->tallies[TALLY_ANSWERED] / soak->churn_period)
        sound = disturb();
    return sound;
}

/* Takes `count` readings evenly over this share of the run, whichever of the two limits ends it. */
static bool run_share(rankd_client *observer, double share, reading *readings, size_t count) {
    double start_s = now_s();
    uint64_t before = soak->tallies[TALLY_ANSWERED];
    for (size_t taken = 0; taken < count;) {
        if (!watch())
            return false;
        double by_count =
            (double)(soak->tallies[TALLY_ANSWERED] - before) / (double)wanted_requests;
        double by_time = (now_s() - start_s) / (double)most_seconds;
        size_t due = (size_t)((double)count * fmax(by_count, by_time) / share);
        if (taken >= due)
            continue;
        if (has_restarted(observer))
            return false;
        reading now = gauges_read(daemon_process.pid, observer);
        while (taken < rk_min(due, count))
            readings[taken++] = now;
    }
    uint64_t answered = soak->tallies[TALLY_ANSWERED] - before;
    printf("%" PRIu64 " requests %s a hoarder, at %.0f a second\n", answered,
           clients[HOARDER] ? "with" : "without", (double)answered / (now_s() - start_s));
    return true;
}

/* Returns once all have connected, so that a slow start is not taken for a gauge that rises. */
static bool gather_crowd(void) {
    soak->ending = false;
    soak->arrivals = 0;
    for (size_t number = 0; number < HOARDER; number++)
        spawn(number);
    for (; soak->arrivals < HOARDER; usleep(2000))
        if (has_anyone_exited())
            return false;
    return true;
}

static bool dismiss_crowd(bool sound) {
    end_stall();
    soak->ending = true;
    for (size_t number = HOARDER; number--;)
        sound &= reap(number, !sound || number >= CLIENT_COUNT);
    return sound;
}

/* A buffer is a region and takes a page, so those two supplies are hoarded in turn. */
static bool run_beside_hoarder(rankd_client *observer, hoard_kind spared, reading *after) {
    soak->spared = spared;
    soak->hoard_is_filling = true;
    spawn(HOARDER);
    bool sound = true;
    while (sound && soak->hoard_is_filling)
        sound = watch();
    if (sound)
        sound = dismiss_crowd(gather_crowd() && run_share(observer, HOARDED_SHARE / 2, after, 1));
    sound &= reap(HOARDER, true);
    if (sound)
        *after = gauges_read_at_rest(daemon_process.pid, observer);
    return sound;
}

static bool run(rankd_client *observer, history *readings) {
    double start_s = now_s();
    bool sound = dismiss_crowd(
        gather_crowd() && run_share(observer, 1 - HOARDED_SHARE, readings->during, READING_COUNT));
    if (sound)
        readings->after = gauges_read_at_rest(daemon_process.pid, observer);
    sound = sound && run_beside_hoarder(observer, HOARD_REGIONS, &readings->after_hoards) &&
            run_beside_hoarder(observer, HOARD_RESIDENT_MEMORY, &readings->after_hoards);

    printf("\n%d clients on the %s engine for %.1f s\n", HOARDER, engine, now_s() - start_s);
#define X(name, text) printf("%10" PRIu64 " %s\n", (uint64_t)soak->tallies[TALLY_##name], text);
    TALLY_TABLE(X)
#undef X
    return sound && soak->tallies[TALLY_RIGHT];
}

static void print_greed(void) {
    printf("\nThe hoarder got\n");
    for (hoard_kind kind = 0; kind < HOARD_KINDS; kind++)
        printf("%13" PRIu64 " %s\n", soak->hoarded[kind], hoard_units[kind]);
    for (size_t number = 0; number < GREEDY_CLIENTS; number++) {
        printf("\nThe costliest requests of up to %" PRIu64 " KiB\n", greedy_bytes(number) >> 10);
        for (const costliest *best = soak->found[number]; best < soak->found[number] + RK_OP_COUNT;
             best++)
            if (best->run_ns)
                printf("%10.2f ms %s\n", (double)best->run_ns / 1e6, best->description);
    }
}

static void print_routes(rankd_client *observer) {
    rankd_stats *stats;
    if (rankd_stats_fetch(observer, &stats, NULL))
        return;
    putchar('\n');
    for (size_t i = 0; i < stats->request_count; i++) {
        const rankd_request_stats *kind = stats->requests[i];
        if (kind->engine && !kind->status)
            printf("%10" PRIu64 " %s on %s by %s\n", kind->count, kind->operation,
                   rankd_engine_name(kind->engine), kind->route);
    }
    rankd_stats_free(stats);
}

static bool soak_daemon(void) {
    static workload work;
    static history readings;
    rankd_client *observer;
    rankd_region *region;
    rankd_error error;
    const rankd_connect_options patient = {.size = sizeof patient, .timeout_ms = PATIENCE_MS};
    /* The first region starts the daemon's last threads. */
    if (rankd_connect(daemon_process.address, &patient, &observer, &error) ||
        rankd_region_create(observer, 1, &region, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    rankd_region_destroy(region);
    const soak_state *pace = strcmp(engine, "cpu") == 0 ? &cpu_pace : &gpu_pace;
    workload_init(&work, observer, keygen_next(&random_state));
    readings.before = gauges_read_at_rest(daemon_process.pid, observer);

    soak = mmap(NULL, sizeof *soak, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (soak == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    memcpy(soak, pace, sizeof *soak);
    soak->hoard_s = fmin(soak->hoard_s, (double)most_seconds / 2);
    soak->address = daemon_process.address;
    soak->work = &work;
    bool sound = run(observer, &readings);
    print_greed();
    print_routes(observer);
    sound = sound && gauges_judge(&readings);
    rankd_close(observer);
    workload_fini(&work);
    return sound;
}

int main(int argc, char **argv) {
    read_flags(argc, argv);
    setlinebuf(stdout); /* or a client would inherit what is buffered */
    random_state = test_seed();
    printf("RANKD_TEST_SEED=%" PRIu64 "\n", random_state);
    const char *const flags[] = {"--engine", engine, NULL};
    if (!test_daemon_start(&daemon_process, flags)) {
        if (strstr(daemon_process.log, "no GPU:") || strstr(daemon_process.log, "without the CUDA"))
            return test_skip(daemon_process.log);
        errx(EXIT_FAILURE, "%s", daemon_process.log);
    }
    bool sound = soak_daemon();
    if (!sound)
        test_daemon_print_log(&daemon_process);
    int status = test_daemon_stop(&daemon_process);
    printf("\nThe daemon exited with status %d. %s\n", status,
           sound && !status ? "Passed." : "FAILED.");
    return sound && !status ? EXIT_SUCCESS : EXIT_FAILURE;
}
