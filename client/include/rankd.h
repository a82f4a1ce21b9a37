/* librankd: sort, top-k, their companions and token sampling, served by the rankd daemon.
 *
 *     rankd_connect(NULL, NULL, &client, &error);
 *     rankd_topk(client, &args, NULL, NULL, &error);
 *     rankd_close(client);
 *
 * Arrays are plain pointers. One that lies in a region is used where it is; any other is copied
 * through the socket. Threads may share a client. The library raises no SIGPIPE, and a client does
 * not survive fork(). Wherever there is an `options`, a `report` or an `error`, it may be NULL. */
#ifndef RANKD_H
#define RANKD_H

#include <rankd_columns.h>
#include <rankd_companions.h>
#include <rankd_standing.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* what cudaStream_t and CUstream point to */

typedef struct rankd_client rankd_client;
typedef struct rankd_region rankd_region;
typedef struct rankd_request rankd_request;
typedef struct rankd_chain rankd_chain;

/* The library's version, such as "0.2.0". */
const char *rankd_version(void);

/* Connections */

typedef struct rankd_connect_options {
    size_t size;
    /* For reaching the daemon and its greeting; by default 10 seconds. It is also the timeout of
     * the calls that take none, such as making a region. Those wait longer if the daemon is alive.
     */
    uint64_t timeout_ms;
    /* How long a waiting thread polls before it sleeps, since being woken can take longer than a
     * small job. It yields the CPU meanwhile. By default 100; negative for not at all. */
    int64_t poll_us;
    /* For TLS. The files are PEM. NULL or "" means the default. */
    const char *tls_ca_file;     /* whom to trust; $RANKD_TLS_CA, then the system's authorities */
    const char *tls_cert_file;   /* this client's certificate; $RANKD_TLS_CERT, then none */
    const char *tls_key_file;    /* with no password; $RANKD_TLS_KEY, then the certificate's file */
    const char *tls_server_name; /* what the daemon's certificate must name; the address's host */
} rankd_connect_options;

/* `address` is "unix:PATH" or "tls://HOST:PORT". NULL means $RANKD_ADDRESS, then
 * RANKD_DEFAULT_ADDRESS. A certificate that either side rejects gives RANKD_PERMISSION_DENIED.
 * Over TLS, shared memory, GPU memory and fences are RANKD_UNSUPPORTED; resident buffers work. */
rankd_status rankd_connect(const char *address, const rankd_connect_options *options,
                           rankd_client **client, rankd_error *error);

/* Does nothing unless the connection is lost, or the daemon has answered RANKD_DEVICE_FAULT,
 * RANKD_DATA_LOSS or RANKD_UNAVAILABLE on it. Otherwise fails the pending requests, waits up to
 * `timeout_ms` for a daemon at the same address, and registers every region and shared allocation
 * with it. Pointers, pins, fences and rankd_fd() stay valid, but resident buffers are lost.
 * Meanwhile other threads' requests fail, and their calls to this or that make or destroy a region
 * wait. After a failure it may be called again. */
rankd_status rankd_reconnect(rankd_client *client, rankd_error *error);

/* Disconnects, which cancels and frees the requests not yet waited for. It first waits for any
 * sort in place to stop or finish. No other thread may be using the client, except to destroy its
 * regions and chains. Its regions stay mapped until each is destroyed. Accepts NULL. */
void rankd_close(rankd_client *client);

/* What the daemon has. These structs belong to the library and may grow at their ends. */

typedef struct rankd_device_info {
    rankd_engine engine;
    const char *name;
    const char *uuid;            /* "GPU-...", as nvidia-smi prints it; empty for the CPU */
    uint64_t memory_limit_bytes; /* the working memory that jobs may hold at once */
    uint64_t memory_held_bytes;  /* the working memory in its pool now */
    uint64_t allocations;        /* how often that pool has grown */
    uint64_t jobs;               /* finished since the daemon started */
    bool mps;                    /* shared through NVIDIA's Multi-Process Service */
} rankd_device_info;

typedef struct rankd_limit_info {
    const char *name; /* the daemon's option that sets it */
    uint64_t value;
} rankd_limit_info;

typedef struct rankd_info {
    const char *version;
    const char *note; /* why there is no GPU among the devices, or empty */
    const char *const *features;
    size_t feature_count;
    const rankd_device_info *const *devices;
    size_t device_count;
    const rankd_limit_info *const *limits;
    size_t limit_count;
} rankd_info;

rankd_status rankd_info_fetch(rankd_client *client, rankd_info **info, rankd_error *error);
void rankd_info_free(rankd_info *info);

/* What the daemon has done since it started. These too belong to the library and may grow. */

/* The requests that ended in one way, and their times added up. */
typedef struct rankd_request_stats {
    const char *operation; /* or another method, such as "register" */
    const char *route;
    rankd_engine engine; /* RANKD_ENGINE_AUTO if none ran them */
    rankd_status status;
    uint64_t count;
    uint64_t queue_ns, copy_ns, kernel_ns;
} rankd_request_stats;

typedef struct rankd_stats {
    uint64_t uptime_ns;
    uint64_t connections, requests_in_flight, regions; /* now, of all clients */
    uint64_t host_bytes;                               /* held for frames and inline results */
    uint64_t pinned_bytes;                             /* of regions */
    const rankd_request_stats *const *requests;
    size_t request_count;
    const rankd_limit_info *const *refusals; /* each `value` is how often that limit was met */
    size_t refusal_count;
    uint64_t resident_bytes;
} rankd_stats;

rankd_status rankd_stats_fetch(rankd_client *client, rankd_stats **stats, rankd_error *error);
void rankd_stats_free(rankd_stats *stats);

/* Regions: memory that the daemon reads and writes directly */

/* Allocates zeroed shared memory and registers it. */
rankd_status rankd_region_create(rankd_client *client, size_t size_bytes, rankd_region **region,
                                 rankd_error *error);

/* The same for jobs on that engine. For the CPU it is not pinned, so it is much quicker to make,
 * and a GPU reaches it only through a copy. */
rankd_status rankd_region_create_for(rankd_client *client, size_t size_bytes, rankd_engine engine,
                                     rankd_region **region, rankd_error *error);

/* Maps and registers a memfd that is sealed with F_SEAL_SHRINK. The caller keeps `fd`. */
rankd_status rankd_region_import(rankd_client *client, int fd, rankd_region **region,
                                 rankd_error *error);

void *rankd_region_data(const rankd_region *region);
size_t rankd_region_size(const rankd_region *region);
/* The descriptor, to hand to another process. It belongs to the region. */
int rankd_region_fd(const rankd_region *region);

/* Unregisters and unmaps. Requests in flight on the region still finish. Accepts NULL. */
void rankd_region_destroy(rankd_region *region);

/* Resident buffers: regions that lie in the daemon, so that a job's steps need not cross PCIe
 *
 * rankd_region_data() gives an address for use in arguments, which cannot be read or written here.
 * rankd_region_destroy() frees the buffer, and so does the end of the connection. */

typedef struct rankd_resident_options {
    size_t size;
    rankd_engine engine;  /* by default a GPU, if the daemon has one */
    const char *gpu_uuid; /* by default the GPU that has the client's other buffers */
} rankd_resident_options;

/* Allocates zeroed memory. */
rankd_status rankd_resident_create(rankd_client *client, size_t size_bytes,
                                   const rankd_resident_options *options, rankd_region **region,
                                   rankd_error *error);

/* Chains: requests that run in the order of their submits, with no waiting in between
 *
 * Give each step the chain in its options. Once a step has failed, at its submit or later, all that
 * follow fail with RANKD_ABORTED. What one step writes for another must lie in a region, unless you
 * wait in between. One thread at a time may use a chain, and a client has up to 256. */

rankd_status rankd_chain_create(rankd_client *client, rankd_chain **chain, rankd_error *error);
/* Steps in flight still run. Accepts NULL. */
void rankd_chain_destroy(rankd_chain *chain);

/* GPU memory
 *
 * These load the CUDA driver. An operation with an array in GPU memory runs on that GPU. The daemon
 * knows nothing of your streams: synchronise them before the call, or use a fence. */

typedef struct rankd_cuda_allocation {
    void *start;
    size_t size_bytes;
    uint64_t id;        /* no later allocation of this process has it, even at the same address */
    bool is_exportable; /* by CUDA IPC */
} rankd_cuda_allocation;

/* Describes the allocation that `pointer` lies in. Under a caching allocator it may be far larger
 * than your array, and all of it stays in use for as long as it is shared. */
rankd_status rankd_cuda_find(const void *pointer, rankd_cuda_allocation *allocation,
                             rankd_error *error);

/* Lets operations use the whole cudaMalloc() allocation that `pointer` lies in. Calling it again is
 * quick and harmless, and notices an allocation that was freed and whose address is in use again.
 * RANKD_UNSUPPORTED means that CUDA IPC cannot export the memory, or that the daemon cannot open
 * it: copy it to a CUDA region instead. */
rankd_status rankd_cuda_share(rankd_client *client, const void *pointer, rankd_error *error);

/* Has the daemon let go of that allocation, and waits until it has if no request is using it. Call
 * it before cudaFree(). With NULL, lets go of every shared allocation that has been freed already,
 * as rankd_cuda_share() does whenever it meets a new one. */
void rankd_cuda_unshare(rankd_client *client, const void *pointer);

/* Allocates memory on your CUDA device `ordinal`, with any contents, and registers it. */
rankd_status rankd_region_create_cuda(rankd_client *client, int ordinal, size_t size_bytes,
                                      rankd_region **region, rankd_error *error);

/* Registers a whole cuMemCreate() allocation of yours, which you have exported as `fd` and keep
 * mapped at `data`. The caller keeps `fd`. */
rankd_status rankd_region_import_cuda(rankd_client *client, int fd, void *data, size_t size_bytes,
                                      rankd_region **region, rankd_error *error);

/* Lets your own GPUs address a region of host memory, until it is destroyed: for fences, and for
 * asynchronous copies. Needs a current CUDA context. Calling it again is harmless. */
rankd_status rankd_region_pin(rankd_region *region, rankd_error *error);

/* Fences: a request that travels ahead of its input, and whose result a stream waits for
 *
 * The request starts once `*ready` has reached `ready_value`. However it ends, `*status` gets its
 * rankd_status, and then `*done` rises to `done_value`. After a failure the outputs are
 * unspecified. The words lie in one region of host memory. They are counters that may wrap: count
 * 1, 2, 3 and so on, and give requests that are in flight together a `done` and a `status` each.
 * Arrays outside regions are read when the request is submitted, and written by rankd_wait(). */

/* Starts the thread that signals `done` in the daemon's stead if that refuses a request, dies, or
 * overruns a deadline by a second, which ends the connection. A sort in place may overrun it for
 * as long as the daemon is alive. Calling it again is harmless. */
rankd_status rankd_fences_enable(rankd_client *client, rankd_error *error);

/* Has `stream` signal `ready` and then wait for `done`. The words' region must be pinned. Call it
 * only after the request's submit has succeeded, or nothing will ever release the stream. */
rankd_status rankd_fence_enqueue(const rankd_fence *fence, struct CUstream_st *stream,
                                 rankd_error *error);

/* Standing requests: an operation that is submitted once, and then runs once for each step
 *
 * Submit it with `options.standing`. A step then sends nothing: it reads the arrays in regions as
 * they are at that time, and writes the outputs, which must all lie in regions. Inputs outside
 * regions are read once, at the submit. The timeout is each step's, and 10 s by default. A step of
 * sort, top-k or sampling may use only the first `rows` rows; other steps must use all.
 *
 * The request stands until a step fails, the daemon goes away, or you call rankd_cancel(). Its
 * `status` word then says why, these calls return that error, and no stream waits for it any more.
 * Free it with rankd_wait(). One thread at a time may use it, for one step at a time. */

/* Runs one step. The other two are its halves, between which the caller may do other work. */
rankd_status rankd_step(rankd_request *request, uint64_t rows, rankd_error *error);
rankd_status rankd_step_begin(rankd_request *request, uint64_t rows, rankd_error *error);
rankd_status rankd_step_wait(rankd_request *request, rankd_error *error);

/* Has `stream` ask for a step and wait for it. Unless `rows_from` is NULL, the stream reads the
 * rows from there instead, in GPU memory or pinned memory. A CUDA graph may capture this. The
 * words' region must be pinned, and any arrays in GPU memory must be on the stream's GPU. It starts
 * the thread that rankd_fences_enable() does. */
rankd_status rankd_step_enqueue(rankd_request *request, uint64_t rows, const uint32_t *rows_from,
                                struct CUstream_st *stream, rankd_error *error);

/* Has `stream` copy from GPU memory to a pinned region, for a step on the CPU. Both addresses must
 * be multiples of 16. It is a kernel, which for a few rows is some 10 us quicker than
 * cudaMemcpyAsync(). A CUDA graph may capture it. */
rankd_status rankd_download_enqueue(void *to, const void *from, size_t size_bytes,
                                    struct CUstream_st *stream, rankd_error *error);

/* The daemon stops looking at a request that has had no step for a while. This makes it look again,
 * and costs nothing if it still does. The calls above do that themselves. Call it before you launch
 * a graph, or its first step after a pause takes up to 10 ms longer. Called after the submit, it
 * tells whether the daemon has accepted the request. */
rankd_status rankd_wake(rankd_request *request, rankd_error *error);

/* Blocking calls */

typedef struct rankd_options {
    size_t size;
    rankd_engine engine; /* by default the daemon chooses */
    /* From when the daemon has the request; by default none, or 10 s if fenced. */
    uint64_t timeout_us;
    void *context; /* yours: rankd_request_context() returns it */
    rankd_fence fence;
    rankd_chain *chain;
    /* A sort in place leaves its input as it was or sorted, so once it has begun to write, a
     * timeout or a cancel no longer stops it. Set this if the input is only a copy: the sort can
     * then always be stopped, and never gives RANKD_DATA_LOSS. */
    bool discardable_input;
    rankd_standing *standing; /* only for a call that submits */
} rankd_options;

/* How a request was served. Set `size` before the call; the rest is written on success. */
typedef struct rankd_report {
    size_t size;
    rankd_engine engine;
    uint32_t device; /* an index into rankd_info's devices */
    char route[32];
    uint64_t queue_ns;    /* waiting for the engine */
    uint64_t run_ns;      /* in the engine, copies included */
    uint32_t shared_with; /* how many other requests were served by the same launch */
} rankd_report;

/* Generated from proto/operations.py. */
rankd_status rankd_sort(rankd_client *client, const rankd_sort_args *args,
                        const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_topk(rankd_client *client, const rankd_topk_args *args,
                        const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_sample(rankd_client *client, const rankd_sample_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_verify(rankd_client *client, const rankd_verify_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_copy(rankd_client *client, const rankd_copy_args *args,
                        const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_merge(rankd_client *client, const rankd_merge_args *args,
                         const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_search(rankd_client *client, const rankd_search_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_group(rankd_client *client, const rankd_group_args *args,
                         const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_select(rankd_client *client, const rankd_select_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_reduce(rankd_client *client, const rankd_reduce_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_scan(rankd_client *client, const rankd_scan_args *args,
                        const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_histogram(rankd_client *client, const rankd_histogram_args *args,
                             const rankd_options *options, rankd_report *report,
                             rankd_error *error);
rankd_status rankd_gather(rankd_client *client, const rankd_gather_args *args,
                          const rankd_options *options, rankd_report *report, rankd_error *error);
rankd_status rankd_sort_records(rankd_client *client, const rankd_sort_records_args *args,
                                const rankd_options *options, rankd_report *report,
                                rankd_error *error);
rankd_status rankd_topk_records(rankd_client *client, const rankd_topk_records_args *args,
                                const rankd_options *options, rankd_report *report,
                                rankd_error *error);
rankd_status rankd_sort_columns(rankd_client *client, const rankd_sort_columns_args *args,
                                const rankd_options *options, rankd_report *report,
                                rankd_error *error);
rankd_status rankd_gather_column(rankd_client *client, const rankd_gather_column_args *args,
                                 const rankd_options *options, rankd_report *report,
                                 rankd_error *error);
rankd_status rankd_reduce_column(rankd_client *client, const rankd_reduce_column_args *args,
                                 const rankd_options *options, rankd_report *report,
                                 rankd_error *error);
/* End of what is generated. */

/* Writes or reads a resident buffer, as memcpy() would: by one copy between regions, or else by as
 * many as the frame limit calls for. A timeout is for each of those, and a fence is refused. */
rankd_status rankd_transfer(rankd_client *client, void *to, const void *from, size_t size_bytes,
                            const rankd_options *options, rankd_error *error);

/* Asynchronous calls
 *
 * A submit never blocks. It fails at once, or yields a request that must be given to rankd_wait()
 * exactly once. The arrays must stay valid until then; the structs need not. Requests in flight
 * together run in any order, unless they are in a chain. */

/* Generated from proto/operations.py. */
rankd_status rankd_sort_submit(rankd_client *client, const rankd_sort_args *args,
                               const rankd_options *options, rankd_request **request,
                               rankd_error *error);
rankd_status rankd_topk_submit(rankd_client *client, const rankd_topk_args *args,
                               const rankd_options *options, rankd_request **request,
                               rankd_error *error);
rankd_status rankd_sample_submit(rankd_client *client, const rankd_sample_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_verify_submit(rankd_client *client, const rankd_verify_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_copy_submit(rankd_client *client, const rankd_copy_args *args,
                               const rankd_options *options, rankd_request **request,
                               rankd_error *error);
rankd_status rankd_merge_submit(rankd_client *client, const rankd_merge_args *args,
                                const rankd_options *options, rankd_request **request,
                                rankd_error *error);
rankd_status rankd_search_submit(rankd_client *client, const rankd_search_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_group_submit(rankd_client *client, const rankd_group_args *args,
                                const rankd_options *options, rankd_request **request,
                                rankd_error *error);
rankd_status rankd_select_submit(rankd_client *client, const rankd_select_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_reduce_submit(rankd_client *client, const rankd_reduce_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_scan_submit(rankd_client *client, const rankd_scan_args *args,
                               const rankd_options *options, rankd_request **request,
                               rankd_error *error);
rankd_status rankd_histogram_submit(rankd_client *client, const rankd_histogram_args *args,
                                    const rankd_options *options, rankd_request **request,
                                    rankd_error *error);
rankd_status rankd_gather_submit(rankd_client *client, const rankd_gather_args *args,
                                 const rankd_options *options, rankd_request **request,
                                 rankd_error *error);
rankd_status rankd_sort_records_submit(rankd_client *client, const rankd_sort_records_args *args,
                                       const rankd_options *options, rankd_request **request,
                                       rankd_error *error);
rankd_status rankd_topk_records_submit(rankd_client *client, const rankd_topk_records_args *args,
                                       const rankd_options *options, rankd_request **request,
                                       rankd_error *error);
rankd_status rankd_sort_columns_submit(rankd_client *client, const rankd_sort_columns_args *args,
                                       const rankd_options *options, rankd_request **request,
                                       rankd_error *error);
rankd_status rankd_gather_column_submit(rankd_client *client, const rankd_gather_column_args *args,
                                        const rankd_options *options, rankd_request **request,
                                        rankd_error *error);
rankd_status rankd_reduce_column_submit(rankd_client *client, const rankd_reduce_column_args *args,
                                        const rankd_options *options, rankd_request **request,
                                        rankd_error *error);
/* End of what is generated. */

/* Blocks until the request has finished, frees it and returns its status. Past the request's
 * timeout, or after a cancel, it waits only while the daemon shows signs of life. If there is none
 * for a second, or over TLS for the connection's `timeout_ms`, it ends the connection. */
rankd_status rankd_wait(rankd_request *request, rankd_report *report, rankd_error *error);

/* Takes the place of rankd_wait() if the result is not wanted: it waits and frees the request in
 * the same way, but writes no output outside a region, unless the request sorts a region in place.
 */
void rankd_discard(rankd_request *request);

/* Blocks for at most `timeout_ms`, and says whether the request has finished. */
bool rankd_finished(rankd_request *request, uint32_t timeout_ms);

/* Asks the daemon to stop. The request then finishes as cancelled, or with its result. */
void rankd_cancel(rankd_request *request);

void *rankd_request_context(const rankd_request *request);

/* A descriptor for any event loop: when it is readable, call rankd_poll() until that returns NULL.
 * It belongs to the client. -1 if it cannot be made, with errno set. */
int rankd_fd(rankd_client *client);

/* Sends and receives what it can without blocking, and returns a submitted request that has
 * finished and was not returned before, or NULL. rankd_wait() on it does not block. */
rankd_request *rankd_poll(rankd_client *client);

#ifdef __cplusplus
}
#endif
#endif
