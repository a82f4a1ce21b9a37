/* The order that --by gives to records. */
#ifndef RK_CLI_ORDER_BY_H
#define RK_CLI_ORDER_BY_H

#include "client/cli/formats/array.h"
#include "client/cli/formats/record.h"

typedef struct order_by {
    rankd_record_order order;
    const record_field *sources[RANKD_MAX_FIELDS]; /* of each of its fields */
    bool has_directions, first_has_direction;
} order_by;

/* `list` is such as "a desc, b", "a:desc,b" or "-a,b". A field with no direction ascends. */
rankd_status order_by_parse(const char *list, const record_type *type, order_by *by,
                            rankd_error *error);

/* Refuses with `complaint`, and lists the fields that there are. */
rankd_status order_by_refuse(const char *complaint, const record_type *type, rankd_error *error);

/* Rewrites the keys that the daemon would not order as NumPy does, and puts them back. */
void order_by_encode(const order_by *by, piece records);
void order_by_decode(const order_by *by, piece records);

#endif
