# What an operation is and what makes it valid. Needs nothing but libc.
add_library(rk_contract STATIC
  companion.c copy.c error.c gather.c group.c histogram.c keys.c merge.c names.c operation.c
  quantity.c records.c reduce.c sample.c scan.c search.c select.c shape.c sort.c topk.c)
target_include_directories(rk_contract PUBLIC include)

add_library(rk_driver STATIC driver.c)
target_link_libraries(rk_driver PUBLIC rk_contract Threads::Threads ${CMAKE_DL_LIBS})

# How operations travel: the schema, frames and the codec.
find_package(nanopb CONFIG REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(PROTOC_GEN_NANOPB protoc-gen-nanopb REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/rankd.pb.c ${generated}/rankd.pb.h
  COMMAND ${PROTOC} --plugin=${PROTOC_GEN_NANOPB} --nanopb_out=${generated} rankd.proto
  DEPENDS rankd.proto rankd.options
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(rk_wire STATIC address.c codec.c codecs.c frame.c packet.c ${generated}/rankd.pb.c)
target_include_directories(rk_wire SYSTEM PUBLIC ${generated})
target_link_libraries(rk_wire PUBLIC rk_contract nanopb::protobuf-nanopb-static)
