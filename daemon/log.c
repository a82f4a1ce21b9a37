/* The daemon's log. */
#include "daemon/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void rk_log(rk_log_level level, const char *format, ...) {
    static const char *const prefixes[] = {"error: ", "warning: ", ""};
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
    fprintf(stderr, "rankd: %s%s\n", prefixes[level], text);
}
