# The faults are linked into a daemon of the tests' own, so the real one holds no trace of them.
add_executable(rankd_faulty ${PROJECT_SOURCE_DIR}/daemon/main.c faulty_cpu.c)
target_link_libraries(rankd_faulty PRIVATE rk_io)
target_link_options(rankd_faulty PRIVATE LINKER:--wrap=rk_cpu_run,--wrap=rk_thread_pool_destroy)
if(RANKD_HAVE_CUDA)
  target_sources(rankd_faulty PRIVATE faulty_cuda.cu)
  target_link_libraries(rankd_faulty PRIVATE rk_cuda_kernels)
  target_link_options(rankd_faulty PRIVATE LINKER:--wrap=rk_cuda_launch_with_values)
endif()

rankd_test(recovery SOURCES recovery_tests.c LIBRARIES rk_daemon_fixture)
add_dependencies(test_recovery rankd_faulty)
add_test(NAME recovery_cuda COMMAND test_recovery cuda)
set_tests_properties(recovery_cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)

if(RANKD_HAVE_CUDA)
  add_test(NAME recovery_simulated
           COMMAND ${NUMPY_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_lost_gpus.py)
  set_tests_properties(recovery_simulated PROPERTIES TIMEOUT 900
                       ENVIRONMENT RANKD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

# A test starts the rankd that lies beside it.
set_target_properties(rankd_faulty PROPERTIES OUTPUT_NAME rankd)
set_target_properties(rankd_faulty test_recovery PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                            ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/faulty)
