add_library(lockstep_test_support STATIC fake_process.cc paced_job.cc
  random_correct_job.cc random_job.cc
  random_routine_job.cc random_stream_job.cc simulated_device.cc simulated_job.cc simulated_network.cc
  simulated_poll.cc simulation.cc)
target_link_libraries(lockstep_test_support PUBLIC lockstep_reports)

compile_together(lockstep_test_support)
