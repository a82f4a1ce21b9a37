foreach(format npy number text)
  rankd_test(cli_${format} SOURCES ${format}_test.c LIBRARIES rk_formats)
endforeach()
rankd_test(cli_machine SOURCES machine_test.c LIBRARIES rk_contract)
rankd_test(cli_duration SOURCES duration_test.c LIBRARIES rk_options)

# The distribution's NumPy belongs to its own Python, which need not be the first on PATH.
function(rankd_require_numpy result python)
  execute_process(COMMAND ${python} -c "import numpy" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(NUMPY_PYTHON python3 HINTS /usr/bin VALIDATOR rankd_require_numpy REQUIRED)

foreach(name rankctl large_files records text tables foreign outputs)
  add_test(NAME ${name} COMMAND ${NUMPY_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT RANKD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                          TIMEOUT 900)
endforeach()

rankd_test(reconnect SOURCES reconnect_test.c LIBRARIES rk_daemon_fixture)
if(RANKD_HAVE_CUDA)
  target_link_libraries(test_reconnect PRIVATE CUDA::cudart_static)
endif()
add_dependencies(test_reconnect rankd)
add_test(NAME reconnect_cuda COMMAND test_reconnect cuda)
set_tests_properties(reconnect_cuda PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
