# The scripts travel inside the command, so that an installed copy needs no other file.
set_directory_properties(PROPERTIES CMAKE_CONFIGURE_DEPENDS "self_test.py;one_gpu.py;find_python.sh")
file(READ self_test.py self_test)
file(READ one_gpu.py one_gpu)
file(READ find_python.sh find_python)
file(CONFIGURE OUTPUT scripts.inc @ONLY CONTENT [[
constexpr const char* kSelfTestScript = R"embedded(@self_test@)embedded";
constexpr const char* kOneGpuScript = R"embedded(@one_gpu@)embedded";
constexpr const char* kFindPythonScript = R"embedded(@find_python@)embedded";
]])

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lockstep_doctor STATIC ${sources})
target_link_libraries(lockstep_doctor PUBLIC lockstep_live PRIVATE nlohmann_json::nlohmann_json)

compile_together(lockstep_doctor)
