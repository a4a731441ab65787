#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "proto/trace_writer.h"
#include "tests/support/fake_process.h"

namespace lockstep::testing {

inline std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void WriteFile(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

// As a sender does.
inline void WriteBatch(FakeProcess& process, TraceWriter& writer) {
  const EncodedBatch batch = process.Take();
  pb::Block block;
  block.set_time_us(process.now_us);
  block.add_batches(batch.bytes);
  writer.Write(block, batch.starts_chapter);
}

}  // namespace lockstep::testing
