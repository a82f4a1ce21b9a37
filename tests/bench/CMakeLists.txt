add_subdirectory(cpu)
add_subdirectory(service)
if(RANKD_HAVE_CUDA)
  add_subdirectory(companions)
  add_subdirectory(cuda)
  add_subdirectory(step)

  set(spills ${CMAKE_CURRENT_SOURCE_DIR}/spills.py)
  set_property(TARGET rk_cuda_kernels rk_cuda_companions
               PROPERTY CUDA_COMPILER_LAUNCHER ${spills} compile ${CMAKE_CUDA_COMPILER_LAUNCHER})
  add_test(NAME register_spills COMMAND ${spills} check $<TARGET_OBJECTS:rk_cuda_kernels>
                                      $<TARGET_OBJECTS:rk_cuda_companions>
           COMMAND_EXPAND_LISTS)
  set_tests_properties(register_spills PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_test(NAME bench_tools COMMAND ${RANKD_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_tools.py)
