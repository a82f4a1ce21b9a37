# Runs on CPack's staged files: compresses the manuals, and adds the notices of the libraries that
# are linked in.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
execute_process(COMMAND gzip -9 --no-name --recursive "${share}/man" COMMAND_ERROR_IS_FATAL ANY)

set(copyright "${share}/doc/rankd/copyright")
file(WRITE "${copyright}"
     "rankd is linked statically with the libraries below. A build with CUDA also holds NVIDIA's\n"
     "CUDA runtime and CUB, under the terms that come with the CUDA Toolkit.\n")
foreach(package libhttp-parser-dev libinih-dev libnanopb-dev libuv1-dev)
  file(READ /usr/share/doc/${package}/copyright notice)
  file(APPEND "${copyright}" "\n==== ${package} ====\n\n${notice}")
endforeach()
file(CHMOD "${copyright}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
