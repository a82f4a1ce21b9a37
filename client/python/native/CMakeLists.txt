# The package's compiled half. One file serves every CPython from 3.10 on, and every PyTorch.
add_library(rankd_python MODULE
  args.c client.c cpu.c gpu.c kernels.c launch.c module.c python.c region.c remote.c replay.c
  request.c signature.c standing.c using.c view.c)
target_compile_definitions(rankd_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(rankd_python PRIVATE ${PROJECT_SOURCE_DIR}/kernels/include)
target_include_directories(rankd_python SYSTEM PRIVATE ${Python3_INCLUDE_DIRS})
target_link_libraries(rankd_python PRIVATE rk_client)
target_link_options(rankd_python PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rankd_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
if(TARGET rankd_kernels)
  add_dependencies(rankd_python rankd_kernels) # which rankd.local() loads
endif()
