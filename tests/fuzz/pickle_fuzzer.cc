#include <cstddef>
#include <cstdint>

#include "tests/fuzz/dump_fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lockstep::testing::ImportAsDumps({reinterpret_cast<const char*>(data), size}, '\x80');
  return 0;
}
