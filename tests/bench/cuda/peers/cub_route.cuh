/* Naming a way of CUB's, with the version that it was compiled from. */
#pragma once

#include <cub/version.cuh>

#include <cstdio>

/* The name lasts as long as the program. */
static const char *cub_route(const char *algorithm) {
    char *name;
    int length = asprintf(&name, "%d.%d %s", CUB_MAJOR_VERSION, CUB_MINOR_VERSION, algorithm);
    return length < 0 ? algorithm : name;
}
