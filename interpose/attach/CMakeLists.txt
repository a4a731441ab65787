file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_attach STATIC ${sources})
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
target_link_libraries(lockstep_attach
  PUBLIC lockstep_proto
  PRIVATE lockstep_outlines lockstep_sites PkgConfig::elf fmt::fmt nlohmann_json::nlohmann_json)

compile_together(lockstep_attach)
