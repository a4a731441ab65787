pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)

file(GLOB serving CONFIGURE_DEPENDS serving/*.cc)
file(GLOB showing CONFIGURE_DEPENDS *.cc screen/*.cc)
add_library(lockstep_console STATIC ${serving} ${showing})
# A screen is drawn a few times a second, so optimising that would only slow the build.
set_source_files_properties(${showing} PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(lockstep_console PUBLIC lockstep_reports PRIVATE PkgConfig::ncursesw)
