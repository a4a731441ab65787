set(generated ${CMAKE_CURRENT_BINARY_DIR}/lockstep.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/lockstep.pb.h)
add_custom_command(OUTPUT ${generated}
  COMMAND protobuf::protoc --experimental_allow_proto3_optional --proto_path=${PROJECT_SOURCE_DIR}
    --cpp_out=${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/lockstep.proto
  DEPENDS lockstep.proto)

add_library(lockstep_proto STATIC ${generated}
  stream_decoder.cc stream_encoder.cc trace_reader.cc trace_writer.cc transport.cc)
target_include_directories(lockstep_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(lockstep_proto PUBLIC protobuf::libprotobuf PkgConfig::zmq ZLIB::ZLIB)
