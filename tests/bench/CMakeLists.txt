add_executable(load load.cc)
target_link_libraries(load PRIVATE lockstep_proto)

add_executable(large_job large_job/main.cc large_job/program.cc large_job/rank.cc large_job/stamping.cc)
target_link_libraries(large_job PRIVATE lockstep_proto)
compile_together(large_job)
