add_executable(unit_tests random_jobs_test.cc)
target_link_libraries(unit_tests PRIVATE lockstep_test_support GTest::gmock GTest::gtest_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
