/* Writes the fuzzers' first inputs. Usage: fuzz_seeds FOLDER, which has a folder for each target.
 */
#include "client/cli/formats/format.h"
#include "client/cli/formats/npy.h"
#include "daemon/core/limits.h"
#include "daemon/io/grpc/schema.h"
#include "proto/wire/packet.h"
#include "tests/fuzz/script.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/specimen.h"

#include <err.h>
#include <nghttp2/nghttp2.h>
#include <pb_encode.h>
#include <rankd_standing.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *file;

static void begin(const char *target) {
    static unsigned count;
    char path[64];
    snprintf(path, sizeof path, "%s/seed-%u", target, count++);
    if (file)
        fclose(file);
    file = fopen(path, "w");
    if (!file)
        err(EXIT_FAILURE, "cannot write %s", path);
}

#define STEP(...)            \
    (fputs(STEP_MARK, file), \
     fwrite((const uint8_t[]){__VA_ARGS__}, 1, sizeof((const uint8_t[]){__VA_ARGS__}), file))

static void write_packet(rk_header header, const pb_msgdesc_t *type, const void *message,
                         size_t skipped) {
    rk_packet packet;
    rk_packet_encode(&packet, header, type, message);
    for (unsigned i = 0; i < packet.part_count; i++, skipped = 0)
        fwrite((char *)packet.parts[i].iov_base + skipped, 1, packet.parts[i].iov_len - skipped,
               file);
}

static void send_frame(uint8_t id, rk_pb_Method method, const pb_msgdesc_t *type,
                       const void *message) {
    const rk_pb_RegisterRequest *registration = message;
    bool has_descriptor = method == rk_pb_Method_METHOD_REGISTER &&
                          registration->kind != rk_pb_RegionKind_REGION_KIND_RESIDENT;
    STEP(SEND_FRAME, has_descriptor, id % 2 ? 0 : 29, id, method);
    write_packet((rk_header){0}, type, message, sizeof(rk_header));
}

static void register_region(rk_pb_RegionKind kind) {
    static const char handle[64];
    rk_pb_RegisterRequest message = {.kind = kind, .size_bytes = REGION_BYTES};
    if (kind == rk_pb_RegionKind_REGION_KIND_CUDA_IPC)
        message = (rk_pb_RegisterRequest){kind, "GPU-0", {handle, sizeof handle}, REGION_BYTES, 0};
    send_frame(1, rk_pb_Method_METHOD_REGISTER, rk_pb_RegisterRequest_fields, &message);
    STEP(DO_CHORE);
}

static rk_pb_Options fenced(void) {
    enum { AT = REGION_BYTES - 16 };
    return (rk_pb_Options){.timeout_us = 1000,
                           .has_fence = true,
                           .fence = {true, {1, AT}, 1, true, {1, AT + 4}, 1, true, {1, AT + 8}}};
}

/* One request, in the way that the bits of `seed` choose, and some of what may befall it. */
static void write_session(rk_opcode code, unsigned seed) {
    bool in_region = seed & 1, has_fence = seed % 8 >= 6, on_gpu = seed % 16 == 3;
    const rk_codec *codec = &rk_codecs[code];
    specimen made = specimen_create(code, seed % 5 ? 4 + seed % 9 : 90, seed);
    rk_request_message message = specimen_message(&made, in_region);
    message.any.has_options = has_fence;
    message.any.options = fenced();

    begin("session");
    fputc((on_gpu ? SETTING_GPU : 0) | (seed % 7 ? 0 : SETTING_ALL_LARGE), file);
    if (in_region || has_fence)
        register_region(on_gpu ? rk_pb_RegionKind_REGION_KIND_CUDA_IPC
                               : rk_pb_RegionKind_REGION_KIND_MEMFD);
    if (in_region) {
        STEP(WRITE_MEMORY, 0, 0);
        fwrite(made.inputs, 1, made.input_bytes, file);
    }
    send_frame((uint8_t)(2 + seed % 3), codec->method, codec->request_type, &message);
    if (has_fence)
        STEP(WRITE_MEMORY, (REGION_BYTES - 16) % 256, (REGION_BYTES - 16) / 256, 1);
    if (seed % 6 == 1)
        send_frame(8, rk_pb_Method_METHOD_UNREGISTER, rk_pb_UnregisterRequest_fields,
                   &(rk_pb_UnregisterRequest){1});
    if (seed % 6 == 2)
        send_frame(9, rk_pb_Method_METHOD_CANCEL, rk_pb_CancelRequest_fields,
                   &(rk_pb_CancelRequest){2});
    STEP(RUN_JOB);
    specimen_destroy(&made);
}

/* Three steps on a resident buffer, and one thing that may befall them while the first runs. */
static void write_chain(rk_opcode code, action what) {
    const rk_codec *codec = &rk_codecs[code];
    specimen made = specimen_create(code, 9, what);
    rk_request_message message = specimen_message(&made, 1);
    begin("session");
    fputc((int)(code + what) % 8, file);
    register_region(rk_pb_RegionKind_REGION_KIND_RESIDENT);
    STEP(WRITE_MEMORY, 0, 0);
    fwrite(made.inputs, 1, made.input_bytes, file);
    message.any.has_options = true;
    for (uint8_t id = 1; id <= 3; id++) {
        message.any.options = (rk_pb_Options){.chain = 1, .after = id - 1, .timeout_us = id == 2};
        send_frame(id, codec->method, codec->request_type, &message);
    }
    if (what == SEND_FRAME)
        send_frame(9, rk_pb_Method_METHOD_CANCEL, rk_pb_CancelRequest_fields,
                   &(rk_pb_CancelRequest){2});
    else
        STEP(what, 11);
    STEP(RUN_JOB);
    send_frame(8, rk_pb_Method_METHOD_UNREGISTER, rk_pb_UnregisterRequest_fields,
               &(rk_pb_UnregisterRequest){1});
    specimen_destroy(&made);
}

/* Three steps of a standing request, and one thing that may befall it during the second. */
static void write_standing(rk_opcode code, action what) {
    enum { AT = REGION_BYTES - sizeof(rankd_standing), ID = 2 };
    const rk_codec *codec = &rk_codecs[code];
    specimen made = specimen_create(code, 9, what);
    rk_request_message message = specimen_message(&made, 1);
    message.any.has_options = true;
    message.any.options =
        (rk_pb_Options){.timeout_us = 1, .has_standing = true, .standing = {1, AT}};
    begin("session");
    fputc((int)(code + what) % 8, file);
    register_region(rk_pb_RegionKind_REGION_KIND_MEMFD);
    STEP(WRITE_MEMORY, 0, 0);
    fwrite(made.inputs, 1, made.input_bytes, file);
    send_frame(ID, codec->method, codec->request_type, &message);
    for (uint8_t step = 0; step < 3; step++) {
        uint32_t rows = (uint32_t)specimen_rows(&made) - step / 2;
        STEP(WRITE_MEMORY, AT % 256, AT / 256);
        fwrite(&(uint32_t){rows | (step % 2 ? RANKD_STEP_FROM_GPU : 0)}, sizeof rows, 1, file);
        send_frame(3 + step, rk_pb_Method_METHOD_WAKE, rk_pb_WakeRequest_fields,
                   &(rk_pb_WakeRequest){ID});
        if (step == 1 && what == SEND_FRAME)
            send_frame(9, rk_pb_Method_METHOD_CANCEL, rk_pb_CancelRequest_fields,
                       &(rk_pb_CancelRequest){ID});
        else if (step == 1)
            STEP(what, 11);
        STEP(RUN_JOB);
    }
    specimen_destroy(&made);
}

static void write_sessions(void) {
    for (rk_opcode code = 0; code < RK_OP_COUNT; code++) {
        for (unsigned seed = 0; seed < (code >= ORACLE_OPERATIONS ? 8 : 48); seed++)
            write_session(code, seed);
        for (action what = code % 2; what < ACTION_COUNT; what += 2) {
            write_chain(code, what);
            write_standing(code, what);
        }
    }
    for (int settings = 0; settings < 8; settings++) {
        begin("session");
        fputc(settings, file);
        for (int i = 0; i < 4; i++)
            register_region(rk_pb_RegionKind_REGION_KIND_MEMFD);
        STEP(SEND_BYTES, 0, 5);
        write_packet((rk_header){.id = 1, .method = rk_pb_Method_METHOD_INFO},
                     rk_pb_InfoRequest_fields, &(rk_pb_InfoRequest){0}, 0);
        send_frame(2, rk_pb_Method_METHOD_STATS, rk_pb_StatsRequest_fields,
                   &(rk_pb_StatsRequest){0});
        for (int what = READ_REPLIES; what < ACTION_COUNT; what++)
            STEP(what, 3);
    }
}

/* As a literal of HPACK, which mutations can spell anew. */
static void write_header(const char *name, const char *value) {
    fprintf(file, "%c%c%s%c%s", 0, (int)strlen(name), name, (int)strlen(value), value);
}

static void open_call(uint8_t stream, const char *path) {
    STEP(SEND_FRAME, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, stream, 0, 0);
    write_header(":method", "POST");
    write_header(":scheme", "http");
    write_header(":authority", "a");
    write_header(":path", path);
    write_header("content-type", "application/grpc");
    write_header("grpc-timeout", "9m");
}

static void begin_message(uint8_t stream, uint8_t flags, size_t size, uint8_t zero_kib) {
    size += RK_KIB(zero_kib);
    STEP(SEND_FRAME, NGHTTP2_DATA, flags, stream, 0, zero_kib, 0, 0, 0, size >> 8, size);
}

/* A call of each kind, and then one thing that may befall them all. */
static void write_grpc_session(const char *path, rk_opcode code, action what) {
    specimen made = specimen_create(code, 9, what);
    rk_request_message message = specimen_message(&made, 0);
    message.any.has_options = what == DRAIN && code >= ORACLE_OPERATIONS;
    message.any.options.chain = 1; /* which is refused */
    size_t size = 0;
    pb_get_encoded_size(&size, rk_codecs[code].request_type, &message);
    begin("grpc");
    fputc(what % 2 ? SETTING_ALL_LARGE : 0, file);
    open_call(1, path);
    begin_message(1, NGHTTP2_FLAG_END_STREAM, size, 0);
    write_packet((rk_header){0}, rk_codecs[code].request_type, &message, sizeof(rk_header));
    open_call(3, code % 2 ? "/grpc.health.v1.Health/Check" : "/grpc.health.v1.Health/Watch");
    begin_message(3, NGHTTP2_FLAG_END_STREAM, 0, 0);
    open_call(5, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo");
    begin_message(5, 0, 13, 0);
    fputs("\x1a\x0brankd.proto", file);
    STEP(READ_REPLIES, 0);
    STEP(SEND_FRAME, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK);
    open_call(7, "/rankd.v1.Rankd/Info");
    begin_message(7, what % 2, 0, 30);
    STEP(what, 3);
    STEP(RUN_JOB);
    STEP(SEND_FRAME, NGHTTP2_RST_STREAM, 0, 1 + 2 * (what % 4), 0, 0, 0, 0, 0, NGHTTP2_CANCEL);
    specimen_destroy(&made);
}

static void write_grpc_sessions(void) {
    for (const rk_rpc *rpc = rk_rpcs; rpc->path; rpc++) {
        const rk_codec *codec = rk_codec_find(rpc->method);
        for (action what = READ_REPLIES; codec && what < ACTION_COUNT; what++)
            write_grpc_session(rpc->path, codec->operation->code, what);
    }
}

static void write_npy_files(void) {
    static uint64_t zeros[6];
    for (rankd_dtype dtype = RANKD_U8; dtype <= RANKD_F64; dtype++) {
        begin("npy");
        format_write(file, FORMAT_NPY, "-",
                     piece_of_all(&(array){dtype, dtype % 3, {2, 3}, zeros, NULL}));
    }
    static const char header[] = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2L)}\n";
    begin("npy");
    fprintf(file, "%s%c%c%c%c%c%c%saabbccdd", NPY_MAGIC, 2, 0, (int)strlen(header), 0, 0, 0,
            header);

    /* Of 16 bytes each. */
    static const char *const records[] = {
        "[('a', '<u2'), ('', '|V2'), (('title', 'b'), '>f4'), ('when', '<M8[ns]')]",
        "[('at', [('x', '>i2'), ('ok', '|b1'), ('', '|V1')], (2,)), ('\xc3\xa9', '<U2')]",
        "[(\"it's\", '|S4'), ('z', '<c8'), ('m', ('|u1', (2,)), (1, 2))]",
        "[('o', '|O'), ('p', '<f8')]"};
    for (size_t i = 0; i < RK_COUNT(records); i++) {
        char text[200];
        int size =
            snprintf(text, sizeof text, "{'descr': %s, 'fortran_order': %s, 'shape': (1, 2)}",
                     records[i], i % 2 ? "True" : "False");
        begin("npy");
        fprintf(file, "%s%c%c%c%c%c%c%s%32s", NPY_MAGIC, 2 + (int)i % 2, 0, size, 0, 0, 0, text,
                "some \"bytes\"");
    }
}

static void write_texts(void) {
    static const char *const texts[] = {"3\n-1\n+20\n", "\xef\xbb\xbfscore\r\n1.5e3\r\n\r\n-.5\r\n",
                                        "nan\n-inf\n# note\n18446744073709551615\n", "1,2\n"};
    for (rankd_dtype dtype = RANKD_DTYPE_UNSET; dtype <= RANKD_F64; dtype++) {
        for (size_t i = 0; i < RK_COUNT(texts); i++) {
            begin("text");
            fprintf(file, "%c%s", dtype, texts[i]);
        }
    }
}

static void write_tables(void) {
    static const char *const orders[] = {"", "b desc nulls first, a text", "-#2,\"a\"", "1 number"};
    static const char *const texts[] = {
        "a,b\n\"x,\n\"\"y\",1.50\n5\" z,-2e3\n,\n\nw,nan\n",
        "\xef\xbb\xbfsep=;\r\na;b\r\n1.234,5;NA\r\n-0,25;18446744073709551616\r\n7;-inf",
        "Title\na\tb\n31/12/2024\t$5\n", "a\r10\r9.5\r1e-400\r"};
    for (int options = 0; options < 256; options += 13)
        for (size_t i = 0; i < RK_COUNT(orders) * RK_COUNT(texts); i++) {
            begin("table");
            fprintf(file, "%c%s%c%s", options, orders[i / RK_COUNT(texts)], 0,
                    texts[i % RK_COUNT(texts)]);
        }
}

/* Any bytes describe a table, and few different ones make many ties. */
static void write_columns(void) {
    for (uint64_t seed = 0, random = 1; seed < 64; seed++) {
        begin("columns");
        for (uint64_t i = 0; i < 16 + 8 * seed; i++)
            fputc((int)(keygen_next(&random) % (i < 16 ? 256 : 3)), file);
    }
}

static void write_configs(void) {
    static const char *const lines[] = {
        "# note\n[rankd]\nengine = cpu ; note\nsocket-mode = 0660\n",
        "listen = unix:rankd.sock\nlisten = tls://[::1]:7\nmetrics = 'localhost:9'\n",
        "allow-user = rankd\nallow-group = 12\nsocket-group: rankd\n",
        "tls-cert = \"a b\"\r\ntls-allow-anyone = yes\r\nmemory-limit = 1.5GiB\r\n",
#define X(field, option, ...) option " = 1048576\n",
        RK_LIMIT_TABLE(X)
#undef X
    };
    for (size_t i = 0; i < RK_COUNT(lines); i++) {
        begin("config");
        fputs(lines[i], file);
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]))
        errx(EXIT_FAILURE, "give a folder that has a folder for each fuzz target");
    write_sessions();
    write_grpc_sessions();
    write_columns();
    write_npy_files();
    write_texts();
    write_tables();
    write_configs();
    return fclose(file) ? EXIT_FAILURE : EXIT_SUCCESS;
}
