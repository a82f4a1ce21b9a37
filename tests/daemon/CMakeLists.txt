rankd_test(daemon SOURCES client_tests.c fixture.c life_tests.c memory_tests.c
           LIBRARIES rankd_static rk_oracle rk_test_daemon)
add_dependencies(test_daemon rankd)
add_test(NAME daemon_cuda COMMAND test_daemon cuda)
set_tests_properties(daemon_cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
