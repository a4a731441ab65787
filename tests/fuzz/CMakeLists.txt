file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cc)
if(NOT LOCKSTEP_FUZZ)
  # Only so that the linter finds how to compile them.
  add_library(fuzzers OBJECT EXCLUDE_FROM_ALL ${fuzzers})
  target_link_libraries(fuzzers PRIVATE lockstep_collector)
  return()
endif()

foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lockstep_collector)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
