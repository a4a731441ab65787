file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_collector STATIC ${sources})
target_link_libraries(lockstep_collector PUBLIC lockstep_proto fmt::fmt)

compile_together(lockstep_collector)
