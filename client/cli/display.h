/* Sizes, times and the daemon's text, as people and programs read them. */
#ifndef RK_CLI_DISPLAY_H
#define RK_CLI_DISPLAY_H

#include <rankd.h>
#include <stdio.h>

/* Has room for any error message, with every byte escaped. */
typedef struct display {
    char text[4 * sizeof(rankd_error)];
} display;

/* "1.5 GiB" */
display display_size(uint64_t bytes);
/* "12.3 us", "1.5 s" or "3 d 4 h" */
display display_time(double ns);
/* Control characters and broken UTF-8 become \xNN, so that they cannot steer a terminal. */
display display_text(const char *text);

/* Prints "rankctl: " and the message on stderr. Its line breaks stay. */
void display_error(const rankd_error *error);
/* Prints a JSON string in ASCII. Broken UTF-8 becomes U+FFFD. */
void display_json_string(const char *text);

#endif
