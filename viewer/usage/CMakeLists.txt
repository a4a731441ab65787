file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_usage STATIC ${sources})
# This code prints a few pages, so optimising it would only slow the build.
target_compile_options(lockstep_usage PRIVATE -O0)
target_link_libraries(lockstep_usage PRIVATE fmt::fmt)

compile_together(lockstep_usage)
