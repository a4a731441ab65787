add_library(sites_probe SHARED probe.cc)
target_link_libraries(sites_probe PRIVATE lockstep_sites nlohmann_json::nlohmann_json)
target_compile_options(sites_probe PRIVATE -O0)  # Compiles the JSON library in half the time.

add_executable(sites_test decoding_test.cc job_title_test.cc native_paths_test.cc
  native_sites_test.cc secrets_test.cc)
target_link_libraries(sites_test PRIVATE lockstep_sites lockstep_symbolizer GTest::gtest_main)
# The tests look up their own frames, so each call must leave one.
target_compile_options(sites_test PRIVATE -O1 -g -fno-optimize-sibling-calls)
gtest_discover_tests(sites_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
