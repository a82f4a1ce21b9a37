/* Writing and compiling the kernels for a layout of records. */
#include "kernels/cuda/companions/compiler.h"

#include "proto/base/error.h"
#include "proto/base/size.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define LIBRARY "libnvrtc.so.13"

/* The daemon carries the headers that the source includes. CMakeLists.txt lists them too. */
#define HEADERS(X)                                        \
    X(records, "kernels/cuda/companions/records.cuh")     \
    X(record_job, "kernels/cuda/companions/record_job.h") \
    X(ranks, "kernels/cuda/device/ranks.cuh")             \
    X(rows, "kernels/cuda/device/rows.cuh")               \
    X(job, "kernels/cuda/device/job.h")                   \
    X(padded_rows, "kernels/padded_rows.h")               \
    X(key_order, "proto/ops/key_order.h")
#define READ_ONLY(assembly) __asm__(".pushsection .rodata\n" assembly "\n.popsection")
#define EMBED(name, path)                                                       \
    extern const char rk_##name##_text[] __attribute__((visibility("hidden"))); \
    READ_ONLY("rk_" #name "_text: .incbin " #path "; .byte 0");
HEADERS(EMBED)

#define CALLS(X)         \
    X(CreateProgram)     \
    X(CompileProgram)    \
    X(GetCUBINSize)      \
    X(GetCUBIN)          \
    X(GetProgramLogSize) \
    X(GetProgramLog)     \
    X(DestroyProgram)
#define MEMBER(name) __typeof__(nvrtc##name) *(name);
static struct { CALLS(MEMBER) } nvrtc;

/* A failure is not remembered, so that NVRTC can be installed under a running daemon. */
static rankd_status load(rankd_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *library;
    pthread_mutex_lock(&lock);
    if (!library && (library = dlopen(LIBRARY, RTLD_NOW))) {
#define FIND(name) nvrtc.name = dlsym(library, "nvrtc" #name);
        CALLS(FIND)
    }
    bool loaded = library;
    pthread_mutex_unlock(&lock);
    if (loaded)
        return RANKD_OK;
    return rk_fail(error, RANKD_UNSUPPORTED,
                   "ranking records on a GPU needs the CUDA Toolkit's NVRTC; install it, or ask "
                   "for the cpu engine (%s)",
                   dlerror());
}

char *rk_record_source(const rk_record_plan *plan, uint32_t unit_bytes, rankd_error *error) {
    char *source = NULL;
    size_t bytes;
    FILE *out = open_memstream(&source, &bytes);
    if (out) {
        fprintf(out,
                "#include \"kernels/cuda/companions/records.cuh\"\nRK_RECORD_KERNELS(rk_u%u, %u, "
                "rk_u%u",
                8 * unit_bytes, plan->args.order.record_bytes / unit_bytes, 8 * plan->word_bytes);
        for (uint32_t word = 0; word < plan->words; word++) {
            rk_record_piece pieces[RK_MOST_PIECES];
            size_t count = rk_record_pieces(plan, word, pieces);
            for (const rk_record_piece *piece = pieces; piece < pieces + count; piece++)
                fprintf(out, ", %srk::Piece<rk_u%u, %u, %d, %#llx, %#llx>",
                        piece == pieces ? "rk::Packed<" : "", 8 * piece->bytes, piece->offset,
                        piece->shift, piece->order.infinity, piece->order.flip);
            fputs(">", out);
        }
        fputs(")\n", out);
    }
    if (out && !(ferror(out) | fclose(out)) && source)
        return source;
    free(source);
    rk_error_set(error, RANKD_OUT_OF_MEMORY, "no memory for a kernel's source");
    return NULL;
}

/* The cubin, or the log. */
static char *fetch(nvrtcProgram program, __typeof__(nvrtcGetCUBINSize) *measure,
                   __typeof__(nvrtcGetCUBIN) *get) {
    size_t bytes;
    char *fetched = measure(program, &bytes) ? NULL : malloc(bytes);
    if (fetched && !get(program, fetched))
        return fetched;
    free(fetched);
    return NULL;
}

void *rk_record_compile(const char *source, int architecture, rankd_error *error) {
#define TEXT(name, path) rk_##name##_text,
#define PATH(name, path) path,
    static const char *const texts[] = {HEADERS(TEXT)}, *const paths[] = {HEADERS(PATH)};
    if (load(error))
        return NULL;
    char target[32];
    snprintf(target, sizeof target, "-arch=sm_%d", architecture);
    const char *options[] = {target, "--device-int128"};
    nvrtcProgram program = NULL;
    void *cubin = NULL;
    if (!nvrtc.CreateProgram(&program, source, "records.cu", RK_COUNT(texts), texts, paths) &&
        !nvrtc.CompileProgram(program, RK_COUNT(options), options))
        cubin = fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN);
    if (!cubin) {
        char *log = fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog);
        rk_error_set(error, RANKD_INTERNAL, "NVRTC cannot compile the records' kernels: %s",
                     log && *log ? log : "no memory");
        free(log);
    }
    nvrtc.DestroyProgram(&program);
    return cubin;
}
