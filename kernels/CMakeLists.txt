add_subdirectory(cpu)
if(RANKD_HAVE_CUDA)
  add_subdirectory(cuda)
endif()
