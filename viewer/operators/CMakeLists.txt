pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_operators STATIC ${sources})
# This code runs once a second at most, so optimising it would only slow the build.
target_compile_options(lockstep_operators PRIVATE -O0)
target_link_libraries(lockstep_operators PUBLIC lockstep_console PRIVATE PkgConfig::prometheus)

compile_together(lockstep_operators)
