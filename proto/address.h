/* The addresses that the daemon listens on and clients connect to. */
#ifndef RK_ADDRESS_H
#define RK_ADDRESS_H

#include <rankd_types.h>
#include <sys/un.h>

/* Parses "unix:PATH". */
rankd_status rk_address_parse(const char *text, struct sockaddr_un *address, rankd_error *error);

#endif
