add_executable(load load.cc)
target_link_libraries(load PRIVATE lockstep_proto)
