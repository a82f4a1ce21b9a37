add_executable(example_topk topk.c)
target_link_libraries(example_topk PRIVATE rankd_shared)
