/* The session fuzzer's input: a byte of settings, then steps.
 *
 * A step is STEP_MARK, an action, and its operands up to the next mark, so that a mutation that
 * changes a length spoils no other step. Missing operands are 0. */
#ifndef RK_FUZZ_SCRIPT_H
#define RK_FUZZ_SCRIPT_H

#define STEP_MARK "STEP"

enum { REGION_BYTES = 4096 };

enum setting {
    SETTING_GPU = 1,          /* a second engine poses as a GPU whose UUID is "GPU-0" */
    SETTING_ALL_LARGE = 2,    /* every job goes to the engine's threads and its pool */
    SETTING_TIGHT_LIMITS = 4, /* so that a few steps reach each */
};

/* An action's top bit chooses between two clients. */
enum { SECOND_CLIENT = 0x80 };

typedef enum action {
    SEND_FRAME,   /* descriptors, size of a piece, id, method, the body */
    SEND_BYTES,   /* descriptors, size of a piece, the bytes */
    READ_REPLIES, /* how many bytes, or 0 for all */
    RUN_JOB,      /* which */
    DO_CHORE,     /* which, and whether a mapping fails */
    WRITE_MEMORY, /* two bytes of offset, the bytes; into every region */
    PASS_TIME,    /* the power of two, in nanoseconds */
    RECONNECT,
    FAIL_ALLOCATION, /* after how many */
    DRAIN,
    FAIL_DEVICE,
    ACTION_COUNT
} action;

#endif
