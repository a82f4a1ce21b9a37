find_package(OpenSSL 1.1.1 REQUIRED)

add_library(rk_client OBJECT
  lib/chains.c lib/connect.c lib/dial.c lib/exchange.c lib/fences.c lib/gpu.c lib/handle.c lib/info.c
  lib/operations.c lib/os.c lib/pointers.c lib/reconnect.c lib/region.c lib/reply.c
  lib/resident.c lib/resident_list.c lib/standing.c lib/stats.c lib/stream_kernels.c lib/tls.c lib/transport.c)
target_include_directories(rk_client PUBLIC include)
target_link_libraries(rk_client PUBLIC rk_driver rk_wire OpenSSL::SSL)

# For the programs in this tree.
add_library(rankd_static STATIC)
target_link_libraries(rankd_static PUBLIC rk_client)

add_library(rankd_shared SHARED)
target_link_libraries(rankd_shared PRIVATE rk_client)
target_include_directories(rankd_shared PUBLIC include ${PROJECT_SOURCE_DIR}/proto/include)
target_link_options(rankd_shared PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/proto/exports.map)
set_target_properties(rankd_shared PROPERTIES OUTPUT_NAME rankd VERSION ${PROJECT_VERSION}
                                              SOVERSION 0)

add_subdirectory(cli)
add_subdirectory(examples)
if(RANKD_LLAMA AND RANKD_DAEMON AND NOT SKBUILD)
  add_subdirectory(llama)
endif()

find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
if(Python3_Development.Module_FOUND)
  add_subdirectory(python/native)
else()
  message(NOTICE "rankd: Python.h is missing, so the Python package is left out.")
endif()
