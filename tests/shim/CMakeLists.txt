# The tests with real processes are in Python, and compile programs/ themselves.
add_executable(shim_test collector_link_test.cc data_flow_test.cc outlines_test.cc ring_test.cc stream_state_test.cc)
target_link_libraries(shim_test PRIVATE lockstep_sending GTest::gtest_main)
gtest_discover_tests(shim_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
