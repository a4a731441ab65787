// One message to a collector, whose batches arrive over several seconds.
#include <cstddef>
#include <cstdint>

#include "collector/engine/engine.h"
#include "proto/format.h"
#include "proto/wire.pb.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  Engine engine({.stall_after = 2 * kSecond});
  pb::Upload upload;
  if (!upload.ParseFromArray(data, static_cast<int>(size))) return 0;
  Micros now = 1000 * kSecond;
  for (const std::string& batch : upload.batches()) {
    engine.SetTime(now += 200 * kMillisecond);
    try {
      engine.Ingest(batch);
    } catch (const InputError&) {
      continue;
    }
    for (const Finding& finding : engine.Check()) engine.LiveCulprits(finding);
  }
  engine.Conclude();
  engine.MakeReport();
  return 0;
}
