/* The services that the daemon has, as tables. schema.py writes them from the .proto files. */
#ifndef RK_GRPC_SCHEMA_H
#define RK_GRPC_SCHEMA_H

#include <rankd.pb.h>

/* Each table ends with a zeroed row. */

/* An rpc of rankd.proto, and the value of Method that has its name. */
typedef struct rk_rpc {
    const char *path;
    rk_pb_Method method;
} rk_rpc;

/* A name, and the FileDescriptorProto that defines it. */
typedef struct rk_definition {
    const char *name;
    rk_bytes file;
} rk_definition;

extern const rk_rpc rk_rpcs[];
extern const rk_definition rk_schema_files[], rk_schema_services[], rk_schema_symbols[];

#endif
