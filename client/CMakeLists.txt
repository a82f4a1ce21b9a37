find_package(OpenSSL 1.1.1 REQUIRED)

add_library(rk_client OBJECT chains.c connect.c dial.c exchange.c fences.c gpu.c info.c operations.c
                             reconnect.c region.c resident.c stats.c tls.c transport.c)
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
