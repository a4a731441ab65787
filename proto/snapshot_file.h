// A snapshot's file is a mark, a checksum and the message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "proto/snapshot.pb.h"

namespace lockstep {

// Its line ends show a copy that was made as text.
inline constexpr std::string_view kSnapshotMark = "\x89lockstep attach\r\n\n";
inline constexpr std::string_view kSnapshotMarkStart = kSnapshotMark.substr(0, 16);
inline constexpr size_t kMaxSnapshotBytes = size_t{256} << 20;

std::string EncodeSnapshot(const pb::Snapshot& snapshot);
// Throws InputError with what is wrong, as a phrase that follows the file's name.
pb::Snapshot DecodeSnapshot(std::string_view bytes);

}  // namespace lockstep
