file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  set(outputs ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.h)
  add_custom_command(OUTPUT ${outputs}
    COMMAND protobuf::protoc --experimental_allow_proto3_optional --proto_path=${PROJECT_SOURCE_DIR}
      --cpp_out=${PROJECT_BINARY_DIR} ${schema}
    DEPENDS ${schema})
  list(APPEND generated ${outputs})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_proto STATIC ${generated} ${sources})
target_include_directories(lockstep_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(lockstep_proto
  PUBLIC protobuf::libprotobuf PkgConfig::zmq ZLIB::ZLIB Threads::Threads PRIVATE PkgConfig::sodium)

compile_together(lockstep_proto)
