/* A client's socket, from when it gets a session until it is closed. */
#ifndef RK_CONNECTION_H
#define RK_CONNECTION_H

#include "daemon/io/types.h"

/* Takes over a unix socket, or a TCP socket and its TLS stream (or NULL) after their handshake. */
void rk_connection_serve(rk_server *server, int socket, rk_tls *tls, rk_listener_kind kind);
/* Sends the sessions' new output, and closes those that are over. Returns whether there were any.
 */
bool rk_connections_flush_changed(rk_server *server);
void rk_connections_close_all(rk_server *server);
/* Closes those whose authority the server no longer trusts. */
void rk_connections_close_untrusted(rk_server *server);

/* Whether a client that makes small calls shares the loop with another. It then waits less if the
 * others get short turns. A client alone is served faster in long ones. */
bool rk_connections_need_short_turns(const rk_server *server);

#endif
