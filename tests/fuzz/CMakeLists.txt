# Any build compiles the targets, so that they cannot rot. Only that of run.sh links libFuzzer.
function(rankd_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  if(RANKD_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(fuzz_${name} ${arg_SOURCES})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${arg_SOURCES})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
endfunction()

rankd_fuzzer(session SOURCES host.c session.c LIBRARIES rk_core rk_engine rk_test_faults)
rankd_fuzzer(npy SOURCES npy.c LIBRARIES rk_formats)
rankd_fuzzer(text SOURCES text.c LIBRARIES rk_formats)
rankd_fuzzer(config SOURCES config.c LIBRARIES rk_options)

add_executable(fuzz_seeds seeds.c)
target_link_libraries(fuzz_seeds PRIVATE rk_formats rk_test_specimen)
