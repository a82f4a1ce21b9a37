# A project of somebody else's that uses an installed rankd.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

find_package(rankd 0.1 REQUIRED)
add_executable(topk topk.c)
target_link_libraries(topk PRIVATE rankd::rankd)
if(TARGET rankd::kernels)
  add_executable(kernels kernels.c)
  target_link_libraries(kernels PRIVATE rankd::kernels)
endif()
