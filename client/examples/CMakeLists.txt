foreach(name chain topk)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE rankd_shared)
endforeach()
