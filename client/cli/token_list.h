/* Tokens as the command line lists them: "5,9 5", or with values "5=-inf,9=2.5". */
#ifndef RK_CLI_TOKEN_LIST_H
#define RK_CLI_TOKEN_LIST_H

#include <rankd_types.h>

typedef struct token_entry {
    int32_t token;
    float value;
} token_entry;

/* Zero it first, and free `entries`. Its tokens rise, and a repeated one has its values summed. */
typedef struct token_list {
    token_entry *entries;
    size_t count;
} token_list;

/* Adds each token of `text`, which may be NULL, with the value `each`, or with its own if `each` is
 * NULL. `option` is for messages. */
rankd_status token_list_add(token_list *list, const char *option, const char *text,
                            const float *each, uint64_t vocabulary, rankd_error *error);

#endif
