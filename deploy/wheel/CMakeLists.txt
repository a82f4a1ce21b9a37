# What a wheel holds besides its Python source. pip builds this folder in place of its parent.
include(../notices.cmake)

# pip isolates a build through PYTHONPATH, which can hide the system's protobuf from the generators.
set_property(GLOBAL PROPERTY RULE_LAUNCH_CUSTOM "env -u PYTHONPATH")

install(TARGETS rankd rankctl DESTINATION _rankd_programs)
install(TARGETS rankd_python DESTINATION rankd)

# A wheel cannot hold a link, so each library goes by the name that programs load it by.
install(FILES $<TARGET_FILE:rankd_shared> DESTINATION rankd RENAME librankd.so.0)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/ ${PROJECT_SOURCE_DIR}/proto/include/
        DESTINATION rankd/include)
install(FILES $<TARGET_FILE:rankd_kernels> DESTINATION rankd RENAME librankd_kernels.so.0)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/kernels/include/ DESTINATION rankd/include)

# auditwheel copies these libraries into a portable wheel. Debian's notices cite two licences.
set(notices ${CMAKE_CURRENT_BINARY_DIR}/THIRD_PARTY_NOTICES)
rankd_write_notices(${notices} libssl-dev libuv1-dev libnghttp2-dev libhttp-parser-dev libinih-dev
                    libcsv-dev)
install(FILES ${notices} /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/LGPL-2.1
        OPTIONAL DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party)
