/* A run of bytes that is consumed from its ends and need not end with a NUL. */
#ifndef RK_CLI_SPAN_H
#define RK_CLI_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

typedef struct span {
    const char *at;
    size_t size;
} span;

static inline span span_of(const char *text) {
    return (span){text, strlen(text)};
}

/* Removes and returns the first `size` bytes. */
static inline span span_take(span *s, size_t size) {
    span taken = {s->at, size};
    *s = (span){s->at + size, s->size - size};
    return taken;
}

static inline bool span_set_has(const char *set, char byte) {
    return byte && strchr(set, byte);
}

/* Removes and returns the leading bytes that are in `set`. */
static inline span span_take_while(span *s, const char *set) {
    size_t size = 0;
    while (size < s->size && span_set_has(set, s->at[size]))
        size++;
    return span_take(s, size);
}

/* Removes and returns the bytes before the first that is in `set`. */
static inline span span_take_until(span *s, const char *set) {
    size_t size = 0;
    while (size < s->size && !span_set_has(set, s->at[size]))
        size++;
    return span_take(s, size);
}

/* Removes `prefix` if the span begins with it. */
static inline bool span_accept(span *s, const char *prefix) {
    size_t size = strlen(prefix);
    if (size > s->size || memcmp(s->at, prefix, size) != 0)
        return false;
    span_take(s, size);
    return true;
}

static inline span span_trim_end(span s, const char *set) {
    while (s.size && span_set_has(set, s.at[s.size - 1]))
        s.size--;
    return s;
}

static inline bool span_has_any(span s, const char *set) {
    span_take_until(&s, set);
    return s.size > 0;
}

static inline bool span_equals(span a, span b) {
    return a.size == b.size && memcmp(a.at, b.at, a.size) == 0;
}

/* Whether it is `word`, whatever the case. */
static inline bool span_is(span s, const char *word) {
    return s.size == strlen(word) && strncasecmp(s.at, word, s.size) == 0;
}

#define SPAN_DIGITS "0123456789"

/* Removes and returns the leading digits. It is several times faster than span_take_while(). */
static inline span span_take_digits(span *s) {
    size_t size = 0;
    while (size < s->size && s->at[size] >= '0' && s->at[size] <= '9')
        size++;
    return span_take(s, size);
}

#endif
