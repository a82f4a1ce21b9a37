/* The order that --by gives to records. */
#ifndef RK_CLI_ORDER_BY_H
#define RK_CLI_ORDER_BY_H

#include "client/cli/formats/array.h"
#include "client/cli/formats/record.h"

typedef struct order_by {
    rankd_record_order order;
    const record_field *sources[RANKD_MAX_FIELDS]; /* the file's field for each in `order` */
    bool has_directions, first_has_direction;
} order_by;

/* `list` is, for example, "a desc, b", "a:desc,b" or "-a,b". A field with no direction ascends. */
rankd_status order_by_parse(const char *list, const record_type *type, order_by *by,
                            rankd_error *error);

/* Takes a direction off either end of one term of the list, if it has one. */
bool order_by_take_direction(span *term, bool *descending);

/* Fails with `complaint`, followed by the names of the type's fields. */
rankd_status order_by_refuse(const char *complaint, const record_type *type, rankd_error *error);

/* Encoding rewrites big-endian and time fields in place, so that the daemon orders them as NumPy
 * does. Decoding restores them. */
void order_by_encode(const order_by *by, piece records);
void order_by_decode(const order_by *by, piece records);

#endif
