/* The limits on what clients may ask of the daemon. Its options and its greeting derive from this.
 */
#ifndef RK_LIMITS_H
#define RK_LIMITS_H

#include "proto/size.h"

/* X(field, option, kind, default, least, most, what it limits) */
#define RK_LIMIT_TABLE(X)                                                                          \
    X(max_frame, "max-frame", SIZE, RK_MIB(256), RK_KIB(64), RK_GIB(2) - 1,                        \
      "one request or reply, inline arrays included")                                              \
    X(max_requests, "max-requests", COUNT, 1024, 1, 1 << 20, "requests in flight on a connection") \
    X(max_regions, "max-regions", COUNT, 1024, 0, 1 << 20, "regions on a connection")              \
    X(host_memory, "host-memory", SIZE, RK_GIB(4), RK_MIB(1), UINT64_MAX,                          \
      "frames and inline results held for all clients")                                            \
    X(pinned_memory, "pinned-memory", SIZE, RK_GIB(16), 0, UINT64_MAX,                             \
      "regions pinned for the GPUs; later ones are staged instead")

typedef struct rk_limits {
#define X(field, ...) uint64_t field;
    RK_LIMIT_TABLE(X)
#undef X
} rk_limits;

#define RK_LIMIT_DEFAULT(field, option, kind, initial, ...) .field = (initial),
#define RK_DEFAULT_LIMITS \
    { RK_LIMIT_TABLE(RK_LIMIT_DEFAULT) }

#endif
