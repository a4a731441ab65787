find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

add_executable(dump_trace tools/dump_trace.cc)
target_link_libraries(dump_trace PRIVATE lockstep_proto)

add_subdirectory(bench)
add_subdirectory(reports)
add_subdirectory(shim)
add_subdirectory(sites)
add_subdirectory(support)
add_subdirectory(unit)
