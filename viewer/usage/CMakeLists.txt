file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_usage STATIC ${sources})
target_link_libraries(lockstep_usage PRIVATE fmt::fmt)

compile_together(lockstep_usage)
