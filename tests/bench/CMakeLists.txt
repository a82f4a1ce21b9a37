add_subdirectory(cpu)
add_subdirectory(service)
if(RANKD_HAVE_CUDA)
  add_subdirectory(cuda)
  add_subdirectory(step)
endif()

add_test(NAME bench_tools COMMAND ${RANKD_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_tools.py)
