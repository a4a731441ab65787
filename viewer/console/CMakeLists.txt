pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_console STATIC ${sources})
target_link_libraries(lockstep_console PUBLIC lockstep_reports PRIVATE PkgConfig::ncursesw)

compile_together(lockstep_console)
