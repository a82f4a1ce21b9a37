add_library(rk_test_runner STATIC runner.c)
target_link_libraries(rk_test_runner PUBLIC ${CHECK_LIBRARY} ${SUBUNIT_LIBRARY} m Threads::Threads)

add_library(rk_test_daemon STATIC daemon.c)
target_link_libraries(rk_test_daemon PUBLIC rk_contract)

add_library(rk_bench STATIC bench.c)
target_link_libraries(rk_bench PUBLIC rk_contract)

add_library(rk_test_faults OBJECT faults.c)
target_link_options(rk_test_faults INTERFACE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=strdup,--wrap=mmap)

add_library(rk_test_specimen STATIC specimen.c worked.c)
target_link_libraries(rk_test_specimen PUBLIC rk_oracle rk_wire)
