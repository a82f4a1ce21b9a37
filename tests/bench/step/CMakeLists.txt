add_executable(bench_step main.c model.cu)
target_link_libraries(bench_step PRIVATE rankd_static rk_bench rk_bench_passes rk_oracle
                                         rk_test_daemon)
add_dependencies(bench_step rankd)
