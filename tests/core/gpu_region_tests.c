/* Regions of GPU memory, as the core sees them. */
#include "tests/core/rig.h"

static void set_up_gpus(void) {
    rig_configure();
    rig_add_gpus();
    rig_start();
}

static void send_registration(rk_pb_RegisterRequest request, size_t handle_bytes, int descriptor) {
    static const char handle[sizeof(rk_cu_ipc_handle)];
    request.kind = rk_pb_RegionKind_REGION_KIND_CUDA_IPC;
    request.ipc_handle = (rk_bytes){handle, handle_bytes};
    send_frame(session,
               frame_of(9, rk_pb_Method_METHOD_REGISTER, rk_pb_RegisterRequest_fields, &request),
               descriptor);
    run_chores();
}

static void share(rk_pb_RegisterRequest request, int descriptor) {
    send_registration(request, sizeof(rk_cu_ipc_handle), descriptor);
    ck_assert_int_eq(take_reply(session).header.status, RANKD_OK);
}

START_TEST(work_runs_on_the_gpu_that_owns_its_memory) {
    share((rk_pb_RegisterRequest){.gpu_uuid = "GPU-b"}, 1);
    share((rk_pb_RegisterRequest){.gpu_uuid = "GPU-a"}, 2);
    rk_pb_TopKRequest message = small_topk();
    message.keys = (rk_pb_Array){.region = 1, .length = message.keys.data.size};
    send_topk(session, 1, &message);
    ck_assert_uint_eq(rig.job_engines[0], 2);

    message.has_options = true;
    message.options.engine = rk_pb_Engine_ENGINE_CPU;
    send_topk(session, 2, &message);
    expect_error(session, 2, RANKD_INVALID_ARGUMENT, "has an array in GPU memory");

    message.has_options = false;
    message.out_indices = (rk_pb_Array){.region = 2, .length = 3 * sizeof(int64_t)};
    send_topk(session, 3, &message);
    expect_error(session, 3, RANKD_INVALID_ARGUMENT,
                 "on device 1, but another array is on device 2");
}
END_TEST

START_TEST(an_unknown_gpu_or_a_short_handle_is_named) {
    send_registration((rk_pb_RegisterRequest){.gpu_uuid = "GPU-c"}, sizeof(rk_cu_ipc_handle), 1);
    expect_error(session, 9, RANKD_NOT_FOUND, "GPU-c");
    send_registration((rk_pb_RegisterRequest){.gpu_uuid = ""}, sizeof(rk_cu_ipc_handle), 1);
    expect_error(session, 9, RANKD_NOT_FOUND, "not among the daemon's devices");
    send_registration((rk_pb_RegisterRequest){.gpu_uuid = "GPU-a"}, 63, 1);
    expect_error(session, 9, RANKD_INVALID_ARGUMENT, "ipc_handle has 63 bytes");
}
END_TEST

START_TEST(unregistering_an_ipc_handle_is_answered_once_it_is_closed) {
    share((rk_pb_RegisterRequest){.gpu_uuid = "GPU-a"}, 1);
    send_frame(session,
               frame_of(1, rk_pb_Method_METHOD_UNREGISTER, rk_pb_UnregisterRequest_fields,
                        &(rk_pb_UnregisterRequest){1}),
               -1);
    ck_assert(!has_reply(session));
    run_chores();
    ck_assert_int_eq(take_reply(session).header.status, RANKD_OK);
}
END_TEST

void add_gpu_region_tests(Suite *suite) {
    TCase *gpus = test_case(suite, "GPU regions");
    tcase_add_checked_fixture(gpus, set_up_gpus, rig_stop);
    tcase_add_test(gpus, work_runs_on_the_gpu_that_owns_its_memory);
    tcase_add_test(gpus, an_unknown_gpu_or_a_short_handle_is_named);
    tcase_add_test(gpus, unregistering_an_ipc_handle_is_answered_once_it_is_closed);
}
