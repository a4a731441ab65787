pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_operators STATIC ${sources})
target_link_libraries(lockstep_operators PUBLIC lockstep_console PRIVATE PkgConfig::prometheus)

compile_together(lockstep_operators)
