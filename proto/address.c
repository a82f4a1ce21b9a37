/* The addresses that the daemon listens on and clients connect to. */
#include "proto/address.h"

#include "proto/error.h"

#include <string.h>
#include <sys/socket.h>

rankd_status rk_address_parse(const char *text, struct sockaddr_un *address, rankd_error *error) {
    static const char scheme[] = "unix:";
    if (strncmp(text, scheme, strlen(scheme)) != 0 || !text[strlen(scheme)])
        return rk_invalid(error, "the address is \"%.200s\"; write it as unix:PATH", text);
    const char *path = text + strlen(scheme);
    size_t length = strlen(path);
    if (length >= sizeof address->sun_path)
        return rk_invalid(error,
                          "the socket's path has %zu bytes; the most that Linux allows is %zu",
                          length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length + 1);
    return RANKD_OK;
}
