add_subdirectory(reports)
add_subdirectory(console)
add_subdirectory(operators)
add_subdirectory(usage)

file(GLOB sources CONFIGURE_DEPENDS live/*.cc)
add_library(lockstep_live STATIC ${sources})
target_link_libraries(lockstep_live PUBLIC lockstep_reports lockstep_console lockstep_operators)
target_link_libraries(lockstep_live PUBLIC lockstep_attach)

add_subdirectory(doctor)

add_executable(lockstep_command cli/main.cc)
set_target_properties(lockstep_command PROPERTIES OUTPUT_NAME lockstep)
target_compile_definitions(lockstep_command PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep_command PRIVATE lockstep_doctor lockstep_usage CLI11::CLI11)

compile_together(lockstep_live)
