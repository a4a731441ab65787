file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE lockstep_test_support lockstep_live GTest::gmock
  GTest::gtest_main)
# Optimising GoogleTest's macros takes longer than running them.
target_compile_options(unit_tests PRIVATE -O0)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

compile_together(unit_tests)
