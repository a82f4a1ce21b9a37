/* NumPy's .npy files: a Python dictionary that gives the type and the shape, then the elements. */
#include "client/cli/formats/npy.h"

#include "client/cli/formats/number.h"
#include "proto/error.h"
#include "proto/size.h"

#include <inttypes.h>

enum { HEADER_ALIGNMENT = 64, QUOTED_BYTES = 24 };

/* NumPy has no bf16 of its own, and stores that of ml_dtypes as two opaque bytes. */
static const char *const type_codes[] = {
    [RANKD_U8] = "u1",  [RANKD_I8] = "i1",   [RANKD_U16] = "u2", [RANKD_I16] = "i2",
    [RANKD_U32] = "u4", [RANKD_I32] = "i4",  [RANKD_U64] = "u8", [RANKD_I64] = "i8",
    [RANKD_F16] = "f2", [RANKD_BF16] = "V2", [RANKD_F32] = "f4", [RANKD_F64] = "f8",
};

static bool accept(span *text, const char *token) {
    span_take_while(text, " \t\r\n");
    return span_accept(text, token);
}

static bool parse_string(span *text, span *value) {
    const char *quote = accept(text, "'") ? "'" : accept(text, "\"") ? "\"" : NULL;
    if (!quote)
        return false;
    *value = span_take_until(text, quote);
    return span_accept(text, quote);
}

static bool parse_bool(span *text, bool *value) {
    *value = accept(text, "True");
    return *value || accept(text, "False");
}

static bool parse_shape(span *text, array *shape) {
    if (!accept(text, "("))
        return false;
    for (shape->axes = 0; !accept(text, ")");) {
        number n;
        if (shape->axes == ARRAY_MAX_AXES || !number_scan(span_take_while(text, SPAN_DIGITS), &n) ||
            !number_store(&n, RANKD_I64, &shape->dims[shape->axes++]))
            return false;
        span_accept(text, "L"); /* Python 2 */
        if (!accept(text, ","))
            return accept(text, ")");
    }
    return true;
}

static const char *describe_kind(span code) {
    switch (code.size ? code.at[0] : 0) {
    case 'O':
        return "Python objects";
    case 'c':
        return "complex numbers";
    case 'b':
        return "booleans";
    case 'S':
    case 'U':
        return "strings";
    case 'M':
    case 'm':
        return "times";
    default:
        return "an unsupported type";
    }
}

static rankd_status parse_type(span descr, npy_header *header, rankd_error *error) {
    span code = descr, order = span_take_while(&code, "<>|=");
    header->big_endian = span_is(order, ">");
    for (size_t dtype = RANKD_U8; dtype < RK_COUNT(type_codes); dtype++) {
        span rest = code;
        if (span_accept(&rest, type_codes[dtype]) && !rest.size) {
            header->shape.dtype = (rankd_dtype)dtype;
            return RANKD_OK;
        }
    }
    return rk_invalid(error,
                      "it holds %s ('%.*s'); save integers or floats of up to 64 bits, as with "
                      "x.astype('float64')",
                      describe_kind(code), (int)rk_min(descr.size, QUOTED_BYTES), descr.at);
}

static rankd_status parse_dictionary(span text, npy_header *header, rankd_error *error) {
    span descr = {0};
    bool has_order = false, has_shape = false, valid = accept(&text, "{");
    while (valid && !accept(&text, "}")) {
        span key;
        if (!parse_string(&text, &key) || !accept(&text, ":"))
            valid = false;
        else if (span_is(key, "fortran_order"))
            valid = has_order = parse_bool(&text, &header->fortran_order);
        else if (span_is(key, "shape"))
            valid = has_shape = parse_shape(&text, &header->shape);
        else if (span_is(key, "descr") && accept(&text, "["))
            return rk_invalid(error, "it holds a structured array; save one field of it, as with "
                                     "numpy.save(path, x['name'])");
        else
            valid = span_is(key, "descr") && parse_string(&text, &descr);
        accept(&text, ",");
    }
    if (!valid || !descr.at || !has_order || !has_shape)
        return rk_invalid(error, "its .npy header is damaged: it is not a dictionary of descr, "
                                 "fortran_order and shape; save the array again");
    header->fortran_order &= header->shape.axes > 1;
    return parse_type(descr, header, error);
}

static rankd_status truncated(uint64_t file_bytes, uint64_t needed_bytes, rankd_error *error) {
    return rk_invalid(error,
                      "it is truncated: it has %" PRIu64 " bytes, but its header calls for %" PRIu64
                      "; copy or save it again",
                      file_bytes, needed_bytes);
}

static rankd_status find_dictionary(span head, uint64_t file_bytes, span *dictionary,
                                    rankd_error *error) {
    span rest = head;
    if (!span_accept(&rest, NPY_MAGIC))
        return rk_invalid(error, "it does not begin like a .npy file; save it with numpy.save(), "
                                 "or name its format with --format");
    if (rest.size < 2 + sizeof(uint32_t))
        return truncated(file_bytes, HEADER_ALIGNMENT, error);
    const unsigned char *version = (const unsigned char *)span_take(&rest, 2).at;
    if (version[0] < 1 || version[0] > 3 || version[1])
        return rk_invalid(error, "its .npy version is %u.%u; 1.0, 2.0 and 3.0 are supported",
                          version[0], version[1]);
    uint32_t size = 0;
    span size_field = span_take(&rest, version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    memcpy(&size, size_field.at, size_field.size);
    uint64_t end = head.size - rest.size + size;
    if (end > file_bytes)
        return truncated(file_bytes, end, error);
    *dictionary = (span){rest.at, size};
    return RANKD_OK;
}

static rankd_status check_type(rankd_dtype found, rankd_dtype asked, rankd_error *error) {
    if (found == RANKD_BF16 && asked != RANKD_BF16)
        return rk_invalid(error, "it holds opaque 2-byte elements ('V2'); if they are bfloat16, "
                                 "give --dtype bf16");
    if (asked && asked != found)
        return rk_invalid(error,
                          "it holds %s, but --dtype is %s; leave --dtype out, or convert the array",
                          rankd_dtype_name(found), rankd_dtype_name(asked));
    return RANKD_OK;
}

rankd_status npy_parse(span head, uint64_t file_bytes, rankd_dtype dtype, npy_header *header,
                       rankd_error *error) {
    *header = (npy_header){0};
    span dictionary;
    if (find_dictionary(head, file_bytes, &dictionary, error))
        return RANKD_INVALID_ARGUMENT;
    size_t start = (size_t)(dictionary.at - head.at);
    header->data_offset = start + dictionary.size;
    /* Only a structured type makes a header longer than `head`, and its start shows that. */
    dictionary.size = rk_min(dictionary.size, head.size - start);
    if (parse_dictionary(dictionary, header, error) ||
        check_type(header->shape.dtype, dtype, error))
        return RANKD_INVALID_ARGUMENT;

    uint64_t end = rk_add(header->data_offset, array_bytes(&header->shape));
    if (end > file_bytes)
        return truncated(file_bytes, end, error);
    if (end < file_bytes && file_bytes != NPY_UNSIZED)
        return rk_invalid(error,
                          "it has %" PRIu64 " bytes after its array; save one array in each file",
                          file_bytes - end);
    return RANKD_OK;
}

void npy_from_fortran(piece keys, piece stored) {
    const array *shape = keys.shape;
    size_t key_bytes = rankd_dtype_bytes(shape->dtype);
    uint64_t strides[ARRAY_MAX_AXES], index[ARRAY_MAX_AXES];
    uint64_t to = 0, rest = stored.first, stride = array_count(shape);
    for (unsigned axis = 0; stored.count && axis < shape->axes; axis++) {
        strides[axis] = stride /= shape->dims[axis];
        index[axis] = rest % shape->dims[axis];
        rest /= shape->dims[axis];
        to += index[axis] * stride;
    }
    const char *from = stored.data;
    for (uint64_t left = stored.count; left; left--, from += key_bytes) {
        if (to - keys.first < keys.count)
            memcpy((char *)keys.data + (to - keys.first) * key_bytes, from, key_bytes);
        for (unsigned axis = 0; axis < shape->axes; axis++) { /* counts up like an odometer */
            to += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            to -= strides[axis] * index[axis];
            index[axis] = 0;
        }
    }
}

void npy_swap_bytes(piece keys) {
    size_t key_bytes = rankd_dtype_bytes(keys.shape->dtype);
    unsigned char *key = keys.data;
    for (uint64_t left = keys.count; left; left--, key += key_bytes)
        for (size_t low = 0, high = key_bytes - 1; low < high; low++, high--) {
            unsigned char byte = key[low];
            key[low] = key[high];
            key[high] = byte;
        }
}

void npy_write_header(FILE *file, const array *a) {
    char text[64 + ARRAY_MAX_AXES * NUMBER_TEXT_BYTES];
    char *end = text + sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                               rankd_dtype_bytes(a->dtype) == 1 ? '|' : '<', type_codes[a->dtype]);
    for (unsigned axis = 0; axis < a->axes; axis++)
        end += sprintf(end, "%s%" PRIu64, axis ? ", " : "", a->dims[axis]);
    end += sprintf(end, "%s), }", a->axes == 1 ? "," : "");

    static const char version_1[] = NPY_MAGIC "\x01\x00";
    uint16_t size;
    size_t start = sizeof version_1 - 1 + sizeof size;
    size = (uint16_t)(rk_round_up(start + (size_t)(end - text) + 1, HEADER_ALIGNMENT) - start);
    fwrite(version_1, 1, sizeof version_1 - 1, file);
    fwrite(&size, sizeof size, 1, file);
    fprintf(file, "%-*s\n", size - 1, text);
}
