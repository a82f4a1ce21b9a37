set(sources devices.c launches.c memory.c streams.c)
add_library(rk_simulator OBJECT ${sources})
target_link_libraries(rk_simulator PUBLIC rk_cuda_kernels rk_cpu_kernels rk_driver rk_wire)

foreach(source ${sources})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} stand_ins REGEX "^SIMULATED\\(")
  list(TRANSFORM stand_ins REPLACE "^SIMULATED\\([a-zA-Z0-9_]+, ([a-zA-Z0-9_]+)\\).*" "LINKER:--wrap=\\1")
  target_link_options(rk_simulator INTERFACE ${stand_ins})
endforeach()

add_executable(rankd_simulated ${PROJECT_SOURCE_DIR}/daemon/main.c)
target_link_libraries(rankd_simulated PRIVATE rk_io rk_simulator)
