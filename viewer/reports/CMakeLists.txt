set(perfetto ${CMAKE_CURRENT_BINARY_DIR}/perfetto.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/perfetto.pb.h)
add_custom_command(OUTPUT ${perfetto}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
    ${CMAKE_CURRENT_SOURCE_DIR}/perfetto.proto
  DEPENDS perfetto.proto)

file(GLOB page CONFIGURE_DEPENDS page/*)
set(page_files ${CMAKE_CURRENT_BINARY_DIR}/page_files.inc)
add_custom_command(OUTPUT ${page_files}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${page_files}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_page.cmake
  DEPENDS ${page} embed_page.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_reports STATIC ${sources} ${perfetto} ${page_files})
target_link_libraries(lockstep_reports
  PUBLIC lockstep_collector PRIVATE nlohmann_json::nlohmann_json PkgConfig::sodium)

compile_together(lockstep_reports)
