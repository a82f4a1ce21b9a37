/* The structs behind librankd's public handles. */
#ifndef RK_CLIENT_TYPES_H
#define RK_CLIENT_TYPES_H

#include "client/lib/tls.h"
#include "proto/base/polling.h"
#include "proto/ipc/driver.h"
#include "proto/ops/shape.h"
#include "proto/wire/codec.h"
#include "proto/wire/packet.h"

#include <pthread.h>
#include <rankd.h>

/* The stream of bytes to one daemon. */
typedef struct rk_transport {
    int socket;
    rk_tls_client *tls;     /* or NULL */
    bool send_failed;       /* the daemon reads no more, but its last replies may still arrive */
    bool send_blocked;      /* the last send found the socket full */
    uint64_t signs_of_life; /* rises when the daemon sends, or makes room by reading */
    uint8_t *body;          /* of the frame being read */
    rk_reader reader;
} rk_transport;

struct rankd_client {
    /* These never change. The client owns the strings, and the defaults are filled in. */
    char *address;
    rankd_connect_options options;
    bool is_remote;
    pid_t process; /* that connected; a forked child must leave the connection alone */

    /* Taken before `lock`: for reading to add or remove a region, and for writing to reconnect or
     * to close. */
    pthread_rwlock_t regions_lock;
    _Atomic uint64_t epoch; /* counts reconnections; a region's id holds within one */
    _Atomic uint64_t max_frame_bytes;
    _Atomic unsigned features; /* a bit for each of rk_features that the daemon has */
    _Atomic bool has_standing; /* the daemon has standing requests */

    pthread_mutex_t lock;       /* guards all that follows, and the client's requests */
    unsigned references;        /* the caller's, and one for each region and chain */
    rankd_error failure;        /* why the connection is lost; RANKD_OK while it is not */
    rankd_error restart_notice; /* a reply which said that the daemon is restarting or stopping */
    uint32_t last_id;

    rk_link outbox;    /* packets not yet sent in full */
    rk_link pending;   /* requests that have not finished */
    rk_link finished;  /* those that rankd_poll() has yet to return */
    rk_link collected; /* those that only await rankd_wait() */
    rk_link regions;   /* the latest used first */
    bool uses_gpu;     /* so the driver is loaded, and can tell GPU memory from the host's */

    bool chain_is_taken[RK_MAX_CHAINS];

    pid_t fence_process; /* the process that started `fence_thread`, or 0 */
    pthread_t fence_thread;
    pthread_cond_t fence_pending;
    bool fence_thread_leaves;

    /* One waiting thread sleeps on the socket and `wakeup`; the others sleep on `changed`. */
    bool leader_sleeps;
    rk_polling polling;
    int wakeup;
    pthread_cond_t changed;

    /* What rankd_fd() returns: an epoll set of the socket and `finished_event`. -1 until it is
     * asked for. */
    int epoll, finished_event;
    uint32_t watched_events;
    bool finished_signalled;

    rk_transport transport;
};

struct rankd_chain {
    rankd_client *client;
    uint32_t number, latest_id;
    rankd_status failure; /* of a submit, which the daemon never saw */
};

typedef enum rk_request_kind {
    RK_REQUEST_BLOCKING,  /* its submitter waits for it */
    RK_REQUEST_SUBMITTED, /* rankd_poll() announces it */
    RK_REQUEST_DETACHED,  /* nobody waits; it is freed when it finishes */
} rk_request_kind;

/* An output that comes back in the reply. */
typedef struct rk_inline_output {
    void *array;
    uint64_t bytes;
    rk_runs runs;
    bool may_be_shorter;
} rk_inline_output;

/* Tells a daemon that is slow from one that is stopped, since only the first answers a probe. */
typedef struct rk_probe {
    uint64_t next_us, signs_of_life;
    uint64_t silent_rounds;
} rk_probe;

/* What a standing request has beyond others. */
typedef struct rk_standing_state {
    rankd_standing *words; /* NULL in any other request */
    uint64_t most_rows, step_timeout_us;
    bool reads_host, is_on_cpu; /* as rk_ask needs them */
    uint64_t waiting_since_us;  /* for the latest step that the CPU asked for, or 0 */
    rk_polling polling;
    rk_probe probe;
    /* Once it is on streams, the fences' thread watches it, and has these two for that. */
    bool is_on_streams;
    uint32_t seen_steps;
    uint64_t step_due_us;
} rk_standing_state;

struct rankd_request {
    rk_link link; /* in one of the client's three lists */
    rankd_client *client;
    rk_request_kind kind;
    uint64_t epoch;      /* in which its regions' ids were looked up */
    bool sent, answered; /* it has finished when both are: a refusal may overtake a large body */
    rankd_error error;
    rk_bytes reply; /* on success; heap */
    void *context;
    const rk_codec *codec; /* for an operation */
    rk_inline_output outputs[RK_MAX_ARRAYS];
    rankd_fence fence; /* zeroed if it has none */
    rk_standing_state standing;
    rankd_region *words_region; /* of either of those. Held, so that the words stay mapped */
    rankd_chain *chain;         /* may be destroyed once the request is sent */
    uint64_t due_us;            /* when its timeout passes, or RK_FOREVER */
    _Atomic bool cancelled;
    /* Whether the daemon overwrites an input that the caller cannot spare. Its reply must then not
     * be lost, so the room for that is allocated beforehand. */
    bool in_place;
    rk_bytes reply_room;
    /* Whether that input outlives the connection, which a resident buffer does not. */
    bool overwrites_own_memory;
    rk_packet packet;
};

typedef enum rk_region_kind {
    RK_REGION_HOST,
    RK_REGION_SHARED_ALLOCATION, /* from rankd_cuda_share(); the client owns the region */
    RK_REGION_OWN_GPU_MEMORY,
    RK_REGION_LENT_GPU_MEMORY, /* which the caller keeps mapped */
    RK_REGION_RESIDENT,        /* whose `data` is reserved addresses with no memory behind them */
} rk_region_kind;

struct rankd_region {
    rk_link link, resident_link;
    rankd_client *client;
    rk_region_kind kind;
    unsigned references; /* its owner's, and one for each request whose words it holds */
    uint64_t id;         /* 0 once a resident buffer is lost */
    uint64_t inode;      /* of a memfd, which several regions may map */
    rankd_engine engine; /* that it was made for */
    char *data;
    size_t size_bytes;
    int fd;
    uint64_t buffer_id;         /* of a shared allocation */
    struct CUctx_st *pinned_in; /* or NULL */
    char gpu_uuid[sizeof((rk_pb_RegisterRequest *)0)->gpu_uuid];
    rk_cu_ipc_handle ipc_handle; /* of a shared allocation */
};

#endif
