# Builds librankd alone, and puts it into the wheel. pip runs this; the main build does not.
cmake_minimum_required(VERSION 3.25)
project(rankd_python LANGUAGES C)

set(RANKD_DAEMON OFF CACHE BOOL "" FORCE)
add_subdirectory(../.. rankd EXCLUDE_FROM_ALL)
add_custom_target(library ALL DEPENDS rankd_shared)

# A wheel cannot hold a link.
install(FILES $<TARGET_FILE:rankd_shared> DESTINATION rankd RENAME librankd.so.0)
