/* Client: owns a rankd_client, and closes it once, after the last call that is using it. */
#ifndef RK_PY_CLIENT_H
#define RK_PY_CLIENT_H

#include "client/python/native/python.h"

#include <rankd.h>

typedef struct rk_py_client {
    PyObject_HEAD
    rankd_client *handle; /* NULL before it has connected, and once it has closed */
    pid_t process;        /* a forked child must leave the connection alone */
    unsigned users;       /* native calls */
    unsigned blocks;      /* `with` blocks of a Using */
    bool is_closing;      /* calls that wait give up */
    bool is_closed;       /* the last user is to close the handle */
} rk_py_client;

extern rk_py_class rk_py_client_class;

/* Whether rk_py_client_enter() would succeed. */
bool rk_py_client_is_usable(const rk_py_client *client);

/* Raises the reason why it is closed to this process, and returns NULL. */
void *rk_py_client_refuse(const rk_py_client *client);

/* Keeps the handle open until rk_py_client_leave(), so that it can be used without the GIL. Raises
 * if the client is closed, or belongs to another process. */
rankd_client *rk_py_client_enter(rk_py_client *client);
void rk_py_client_leave(rk_py_client *client);

/* Whether the address is in a region. Call it between those two. */
bool rk_py_client_shares(rk_py_client *client, const void *address);

#endif
