add_library(rk_daemon_fixture OBJECT fixture.c)
target_link_libraries(rk_daemon_fixture PUBLIC rankd_static rk_oracle rk_test_daemon)

rankd_test(engine SOURCES engine_tests.c LIBRARIES rk_engine)

rankd_test(daemon SOURCES client_tests.c companion_tests.c fence_tests.c in_place_tests.c
                          life_tests.c memory_tests.c pieces_tests.c resident_tests.c sample_tests.c
                          standing_tests.c suite.c wait_tests.c
           LIBRARIES rk_daemon_fixture rk_test_specimen)
if(RANKD_HAVE_CUDA)
  target_sources(test_daemon PRIVATE driver_abi.c gpu_tests.c stream_tests.c)
  target_link_libraries(test_daemon PRIVATE CUDA::cudart_static)
  add_dependencies(test_daemon rankd_simulated)
  add_test(NAME daemon_simulated COMMAND test_daemon simulated)
  set_tests_properties(daemon_simulated PROPERTIES ENVIRONMENT CK_INCLUDE_TAGS=simulated TIMEOUT 900)
endif()
add_dependencies(test_daemon rankd)
add_test(NAME daemon_cuda COMMAND test_daemon cuda)
set_tests_properties(daemon_cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 RUN_SERIAL ON)
