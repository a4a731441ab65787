# The self-test's programs, which only tests/run builds. They carry no path to the stand-ins, so
# that they find them as any other program does.
set(CMAKE_SKIP_BUILD_RPATH ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(trace MODULE trace.c)
target_link_libraries(trace PRIVATE ${CMAKE_DL_LIBS})
add_custom_target(self_tests DEPENDS trace)

foreach(program all_reduce capture closing communicators connections device outside_calls)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE cuda cudart13 nccl Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(self_tests ${program})
endforeach()
