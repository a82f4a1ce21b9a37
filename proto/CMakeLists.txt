# What an operation is and what makes it valid. Needs nothing but libc.
add_library(rk_contract STATIC dtype.c error.c keys.c operation.c shape.c sort.c topk.c)
target_include_directories(rk_contract PUBLIC include)
