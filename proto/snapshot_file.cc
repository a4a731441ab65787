#include "proto/snapshot_file.h"

#include <zlib.h>

#include "proto/format.h"

namespace lockstep {
namespace {

std::string SnapshotHead(std::string_view message) {
  const uint32_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(message.data()), message.size());
  return std::string(kSnapshotMark).append(reinterpret_cast<const char*>(&sum), sizeof sum);
}

}  // namespace

std::string EncodeSnapshot(const pb::Snapshot& snapshot) {
  const std::string message = snapshot.SerializeAsString();
  return SnapshotHead(message) + message;
}

pb::Snapshot DecodeSnapshot(std::string_view bytes) {
  const std::string_view message =
      bytes.substr(std::min(bytes.size(), kSnapshotMark.size() + sizeof(uint32_t)));
  pb::Snapshot snapshot;
  if (!bytes.starts_with(SnapshotHead(message)) ||
      !snapshot.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
    throw InputError("is cut off or damaged; copy it again, as a binary file");
  }
  RefuseIfNewer(snapshot.format(), "is");
  return snapshot;
}

}  // namespace lockstep
