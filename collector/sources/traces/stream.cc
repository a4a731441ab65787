#include "collector/sources/traces/stream.h"

#include <fmt/core.h>

#include "collector/wording/phrases.h"

namespace lockstep {

void TraceStream::Add(TraceReader part) {
  is_collectors_ = part.header().origin == TraceOrigin::kCollector;
  // Of two copies of a part, the longer was taken later.
  const auto [entry, added] = parts_.try_emplace(part.header().part, part);
  if (!added && part.size() > entry->second.size()) entry->second = std::move(part);
}

uint64_t TraceStream::bytes() const {
  uint64_t total = 0;
  for (const auto& [number, part] : parts_) total += part.size();
  return total;
}

bool TraceStream::Advance() {
  advanced_bytes_ = 0;
  passed_damage_ = false;
  for (; !parts_.empty(); parts_.erase(parts_.begin())) {
    TraceReader& part = parts_.begin()->second;
    const uint64_t offset = part.offset();
    const uint64_t skipped = part.skipped_bytes();
    const bool found = part.Next(block_);
    advanced_bytes_ += part.offset() - offset;
    passed_damage_ |= part.skipped_bytes() > skipped || part.error();
    if (found) return true;
    NoteDamage(part);
  }
  return false;
}

void TraceStream::NoteDamage(const TraceReader& part) {
  const std::string name = part.path().string();
  if (part.error() == std::errc::no_such_file_or_directory) {
    damage_.push_back(name +
                      " was deleted while it was being read, as a running job's oldest "
                      "files are");
  } else if (part.error()) {
    damage_.push_back(
        fmt::format("{} could not be read to its end: {}", name, part.error().message()));
  } else if (part.skipped_bytes() > part.skipped_at_end()) {
    damage_.push_back(fmt::format("{} is damaged: {} of {} could not be read", name,
                                  part.skipped_bytes(), Count(part.size(), "byte")));
  } else if (part.skipped_bytes() > 0) {
    damage_.push_back(
        fmt::format("{} is cut off or still being written: no whole block is in its "
                    "last {}",
                    name, Count(part.skipped_bytes(), "byte")));
  }
}

}  // namespace lockstep
