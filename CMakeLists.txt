cmake_minimum_required(VERSION 3.25)
project(rankd VERSION 0.1.0 LANGUAGES C)

include(CheckLanguage)
include(GNUInstallDirs)

set(RANKD_CUDA AUTO CACHE STRING "Build the CUDA engine: AUTO, ON or OFF")
set(RANKD_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")
option(RANKD_TESTS "Build the tests and benchmarks" OFF)
option(RANKD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE -O2) # assertions stay on
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON) # a build folder can be copied to another machine

if(RANKD_CUDA STREQUAL "AUTO")
  check_language(CUDA)
endif()
if(RANKD_CUDA AND (CMAKE_CUDA_COMPILER OR NOT RANKD_CUDA STREQUAL "AUTO"))
  set(RANKD_HAVE_CUDA 1)
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPU architectures to compile for")
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
else()
  set(RANKD_HAVE_CUDA 0)
  message(NOTICE "rankd: building without the CUDA Toolkit. Left out: the CUDA engine, "
                 "librankd_kernels and their tests. The daemon will serve from the CPU.")
endif()

# Sampling gives the same bits on every engine only if no compiler fuses a product with a sum.
set(host_flags -ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(RANKD_WERROR)
  list(APPEND host_flags -Werror)
endif()
if(RANKD_SANITIZE)
  list(APPEND host_flags -g -fsanitize=${RANKD_SANITIZE} -fno-sanitize-recover=all
       -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RANKD_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${host_flags}>")
add_compile_definitions(_GNU_SOURCE RK_VERSION="${PROJECT_VERSION}" RK_HAVE_CUDA=${RANKD_HAVE_CUDA})
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)

add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(daemon)
add_subdirectory(client)
if(RANKD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
