add_executable(unit_tests divergence_test.cc evidence_test.cc random_jobs_test.cc report_test.cc
  start_up_test.cc trace_test.cc waits_test.cc)
target_link_libraries(unit_tests PRIVATE lockstep_test_support GTest::gmock GTest::gtest_main)
# Optimising GoogleTest's macros takes longer than running them.
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
