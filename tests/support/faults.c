/* Allocations that fail on a countdown. */
#include "tests/support/faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

static atomic_int countdown = -1;

void faults_arm(int count) {
    countdown = count;
}

bool faults_disarm(void) {
    return atomic_exchange(&countdown, -1) < 0;
}

static bool fails(void) {
    if (countdown < 0 || countdown-- != 0)
        return false;
    errno = ENOMEM;
    return true;
}

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_mmap(void *at, size_t size, int access, int flags, int fd,
                off_t offset) __asm__("__real_mmap");
char *real_strdup(const char *text) __asm__("__real_strdup");
char *faulty_strdup(const char *text) __asm__("__wrap_strdup");
void *faulty_malloc(size_t size) __asm__("__wrap_malloc");
void *faulty_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *faulty_mmap(void *at, size_t size, int access, int flags, int fd,
                  off_t offset) __asm__("__wrap_mmap");

void *faulty_malloc(size_t size) {
    return fails() ? NULL : real_malloc(size);
}

void *faulty_calloc(size_t count, size_t size) {
    return fails() ? NULL : real_calloc(count, size);
}

void *faulty_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset) {
    return fails() ? MAP_FAILED : real_mmap(at, size, access, flags, fd, offset);
}

char *faulty_strdup(const char *text) {
    return fails() ? NULL : real_strdup(text);
}
