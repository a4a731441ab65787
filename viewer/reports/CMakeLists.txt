file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_reports STATIC ${sources})
target_link_libraries(lockstep_reports PUBLIC lockstep_collector PRIVATE nlohmann_json::nlohmann_json)
