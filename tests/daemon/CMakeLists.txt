add_library(rk_daemon_fixture OBJECT fixture.c)
target_link_libraries(rk_daemon_fixture PUBLIC rankd_static rk_oracle rk_test_daemon)

rankd_test(daemon SOURCES client_tests.c fence_tests.c life_tests.c memory_tests.c sample_tests.c
                          suite.c LIBRARIES rk_daemon_fixture)
if(RANKD_HAVE_CUDA)
  target_sources(test_daemon PRIVATE driver_abi.c gpu_tests.c)
  target_link_libraries(test_daemon PRIVATE CUDA::cudart_static)
endif()
add_dependencies(test_daemon rankd)
add_test(NAME daemon_cuda COMMAND test_daemon cuda)
set_tests_properties(daemon_cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
