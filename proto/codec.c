/* Where each operation's arguments and arrays stand in its messages. */
#include "proto/codec.h"

/* The C enums are cast to and from the schema's, so their numbers must agree. */
#define SAME(c, schema) _Static_assert((int)(c) == (int)(schema), #c " differs from rankd.proto");
#define SAME_NAME(type, name) SAME(RANKD_##name, rk_pb_##type##_##name)
#define X(name, code, retryable, text) SAME(RANKD_##name, rk_pb_Status_STATUS_##name)
RANKD_STATUS_TABLE(X)
#undef X
#define X(name, code, spelling, bytes) SAME(RANKD_##name, rk_pb_Dtype_DTYPE_##name)
RANKD_DTYPE_TABLE(X)
#undef X
#define X(name, code, text) SAME(RANKD_ROW_##name, rk_pb_RowStatus_ROW_STATUS_##name)
RANKD_ROW_STATUS_TABLE(X)
#undef X
SAME(RANKD_SAMPLE_FINAL_LOGPROBS, rk_pb_SampleFlag_SAMPLE_FLAG_FINAL_LOGPROBS)
SAME_NAME(Engine, ENGINE_CPU)
SAME_NAME(Layout, LAYOUT_SEGMENTS)
SAME_NAME(Determinism, DETERMINISM_NOT_GUARANTEED)
SAME_NAME(TieBreak, TIE_BREAK_UNSPECIFIED)
SAME_NAME(Ordering, ORDERING_UNSORTED)

#define REQUEST(member) offsetof(rk_request_message, member)
/* NOLINTBEGIN(bugprone-macro-parentheses): member names cannot take them */
#define INPUT(op, name) \
    { REQUEST(op.has_##name), REQUEST(op.name), 0 }
#define OUTPUT(op, name) \
    { REQUEST(op.has_out_##name), REQUEST(op.out_##name), offsetof(rk_response_message, op.name) }
/* NOLINTEND(bugprone-macro-parentheses) */

static rk_pb_Shape shape_to_message(const rankd_shape *shape) {
    return (rk_pb_Shape){.layout = (rk_pb_Layout)shape->layout,
                         .rows = shape->rows,
                         .length = shape->length,
                         .stride = shape->stride};
}

static rankd_shape shape_to_args(const rk_pb_Shape *shape) {
    return (rankd_shape){.layout = (rankd_layout)shape->layout,
                         .rows = shape->rows,
                         .length = shape->length,
                         .stride = shape->stride};
}

static const rk_array_fields sort_arrays[] = {
    INPUT(sort.shape, offsets), INPUT(sort, keys),     INPUT(sort, values),
    OUTPUT(sort, keys),         OUTPUT(sort, indices), OUTPUT(sort, values),
};

static void sort_to_message(const rk_args *args, rk_request_message *message) {
    const rankd_sort_args *from = &args->sort;
    rk_pb_SortRequest *to = &message->sort;
    to->has_shape = true;
    to->shape = shape_to_message(&from->shape);
    to->dtype = (rk_pb_Dtype)from->dtype;
    to->index_type = (rk_pb_Dtype)from->index_type;
    to->value_bytes = from->value_bytes;
    to->descending = from->descending;
}

static void sort_to_args(const rk_request_message *message, rk_args *args) {
    const rk_pb_SortRequest *from = &message->sort;
    args->sort = (rankd_sort_args){.size = sizeof args->sort,
                                   .shape = shape_to_args(&from->shape),
                                   .dtype = (rankd_dtype)from->dtype,
                                   .index_type = (rankd_dtype)from->index_type,
                                   .value_bytes = from->value_bytes,
                                   .descending = from->descending};
}

static const rk_array_fields topk_arrays[] = {
    INPUT(topk.shape, offsets), INPUT(topk, row_k),    INPUT(topk, keys),    INPUT(topk, values),
    OUTPUT(topk, keys),         OUTPUT(topk, indices), OUTPUT(topk, values), OUTPUT(topk, counts),
};

static void topk_to_message(const rk_args *args, rk_request_message *message) {
    const rankd_topk_args *from = &args->topk;
    rk_pb_TopKRequest *to = &message->topk;
    to->has_shape = true;
    to->shape = shape_to_message(&from->shape);
    to->dtype = (rk_pb_Dtype)from->dtype;
    to->index_type = (rk_pb_Dtype)from->index_type;
    to->value_bytes = from->value_bytes;
    to->k = from->k;
    to->width = from->width;
    to->smallest = from->smallest;
    to->determinism = (rk_pb_Determinism)from->determinism;
    to->tie_break = (rk_pb_TieBreak)from->tie_break;
    to->ordering = (rk_pb_Ordering)from->ordering;
}

static void topk_to_args(const rk_request_message *message, rk_args *args) {
    const rk_pb_TopKRequest *from = &message->topk;
    args->topk = (rankd_topk_args){.size = sizeof args->topk,
                                   .shape = shape_to_args(&from->shape),
                                   .dtype = (rankd_dtype)from->dtype,
                                   .index_type = (rankd_dtype)from->index_type,
                                   .value_bytes = from->value_bytes,
                                   .k = from->k,
                                   .width = from->width,
                                   .smallest = from->smallest,
                                   .determinism = (rankd_determinism)from->determinism,
                                   .tie_break = (rankd_tie_break)from->tie_break,
                                   .ordering = (rankd_ordering)from->ordering};
}

/* X(name, its message) */
#define PARAMETERS(X)    \
    X(repetition, F32s)  \
    X(frequency, F32s)   \
    X(presence, F32s)    \
    X(temperature, F32s) \
    X(min_p, F32s)       \
    X(top_k, I64s)       \
    X(top_p, F32s)       \
    X(flags, U32s)       \
    X(seed, U64s)        \
    X(position, U64s)

#define X(name, type)                                                     \
    _Static_assert(offsetof(rk_pb_##type, stride) == sizeof(rk_pb_Array), \
                   "a parameter begins as an Array does");
PARAMETERS(X)
#undef X

static const rk_array_fields sample_arrays[] = {
    INPUT(sample.shape, offsets),   INPUT(sample, logits),         INPUT(sample.mask, words),
    INPUT(sample.bias, offsets),    INPUT(sample.bias, tokens),    INPUT(sample.bias, values),
    INPUT(sample.history, offsets), INPUT(sample.history, tokens), INPUT(sample.history, counts),
    INPUT(sample, repetition),      INPUT(sample, frequency),      INPUT(sample, presence),
    INPUT(sample, temperature),     INPUT(sample, min_p),          INPUT(sample, top_k),
    INPUT(sample, top_p),           INPUT(sample, flags),          INPUT(sample, seed),
    INPUT(sample, position),        OUTPUT(sample, tokens),        OUTPUT(sample, status),
    OUTPUT(sample, seeds),          OUTPUT(sample, logprobs),      OUTPUT(sample, ranks),
    OUTPUT(sample, top_tokens),     OUTPUT(sample, top_logprobs),
};

static void sample_to_message(const rk_args *args, rk_request_message *message) {
    const rankd_sample_args *from = &args->sample;
    rk_pb_SampleRequest *to = &message->sample;
    to->has_shape = true;
    to->shape = shape_to_message(&from->shape);
    to->dtype = (rk_pb_Dtype)from->dtype;
    to->index_type = (rk_pb_Dtype)from->index_type;
    to->top_n = from->top_n;
    to->has_mask = from->mask.words;
    to->mask.width = from->mask.width;
    to->mask.stride = from->mask.stride;
    to->has_bias = from->bias.offsets;
    to->bias.length = from->bias.length;
    to->has_history = from->history.offsets;
    to->history.length = from->history.length;
#define X(name, type) to->name.stride = from->name.stride;
    PARAMETERS(X)
#undef X
}

static uint64_t parameter_stride(uint64_t given, rk_bytes values, size_t value_bytes) {
    return given ? given : values.size > value_bytes;
}

static void sample_to_args(const rk_request_message *message, rk_args *args) {
    const rk_pb_SampleRequest *from = &message->sample;
    rankd_sample_args *to = &args->sample;
    *to = (rankd_sample_args){.size = sizeof *to,
                              .shape = shape_to_args(&from->shape),
                              .dtype = (rankd_dtype)from->dtype,
                              .index_type = (rankd_dtype)from->index_type,
                              .mask = {NULL, from->mask.width, from->mask.stride},
                              .bias.length = from->bias.length,
                              .history.length = from->history.length,
                              .top_n = from->top_n};
#define X(name, type) \
    to->name.stride = \
        parameter_stride(from->name.stride, from->name.values, sizeof *to->name.values);
    PARAMETERS(X)
#undef X
}

const rk_codec rk_codecs[RK_OP_COUNT] = {
    [RK_OP_SORT] = {&rk_sort_operation, rk_pb_Method_METHOD_SORT, rk_pb_SortRequest_fields,
                    rk_pb_SortResponse_fields, sort_arrays, sort_to_message, sort_to_args},
    [RK_OP_TOPK] = {&rk_topk_operation, rk_pb_Method_METHOD_TOPK, rk_pb_TopKRequest_fields,
                    rk_pb_TopKResponse_fields, topk_arrays, topk_to_message, topk_to_args},
    [RK_OP_SAMPLE] = {&rk_sample_operation, rk_pb_Method_METHOD_SAMPLE, rk_pb_SampleRequest_fields,
                      rk_pb_SampleResponse_fields, sample_arrays, sample_to_message,
                      sample_to_args},
};

const rk_codec *rk_codec_find(unsigned method) {
    for (size_t i = 0; i < RK_OP_COUNT; i++)
        if (rk_codecs[i].method == method)
            return &rk_codecs[i];
    return NULL;
}

bool rk_codec_has_array(const rk_codec *codec, const rk_request_message *message, size_t index) {
    return *((const bool *)message + codec->arrays[index].present);
}

rk_pb_Array rk_codec_array(const rk_codec *codec, const rk_request_message *message, size_t index) {
    rk_pb_Array array;
    memcpy(&array, (const char *)message + codec->arrays[index].array, sizeof array);
    return array;
}

void rk_codec_set_array(const rk_codec *codec, rk_request_message *message, size_t index,
                        rk_pb_Array array) {
    const rk_array_fields *fields = &codec->arrays[index];
    char *base = (char *)message;
    *(bool *)(base + fields->present) = true;
    memcpy(base + fields->array, &array, sizeof array);
}

rk_bytes *rk_codec_result(const rk_codec *codec, rk_response_message *message, size_t index) {
    return (rk_bytes *)((char *)message + codec->arrays[index].result);
}
