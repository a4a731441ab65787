add_executable(write_job write_job.cc)
target_link_libraries(write_job PRIVATE lockstep_proto)
