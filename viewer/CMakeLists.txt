add_library(lockstep_viewer STATIC announcer.cc json_report.cc live_session.cc text_report.cc)
target_link_libraries(lockstep_viewer PUBLIC lockstep_collector PRIVATE nlohmann_json::nlohmann_json)

add_executable(lockstep_command analyze.cc collect.cc job.cc main.cc run.cc signals.cc)
set_target_properties(lockstep_command PROPERTIES OUTPUT_NAME lockstep)
target_compile_definitions(lockstep_command PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep_command PRIVATE lockstep_viewer CLI11::CLI11)
