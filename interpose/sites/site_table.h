// Remembers the sites and texts that the sink has been told of.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string_view>
#include <vector>

#include "interpose/sites/call_site.h"
#include "interpose/sites/hash_index.h"
#include "interpose/sites/library_lifetime.h"
#include "interpose/sites/native_paths.h"
#include "interpose/sites/object_labels.h"

namespace lockstep {

// What a capture needs to know of one chain of code objects and positions. Several chains may be
// one site: a call's position shifts as the interpreter specialises it.
struct KnownStack {
  uint32_t site = kNoSite;
  bool has_user_frame = false;
  uint64_t fingerprint = 0;            // Of its code objects' contents.
  mutable uint64_t checked_epoch = 0;  // The CodeEpoch at which that last held. Shared by threads.
  std::vector<LabelSource> label_sources;
  std::vector<ObjectLabel> object_labels;
};

// Readers share a lock. A writer holds it alone, but only to insert what it has prepared outside.
class SiteTable {
 public:
  // Past this, the table is emptied. Growth can briefly double it.
  static constexpr size_t kMaxBytes = 1 << 20;

  // What it returns is valid while it lives. Its thread must not write to the table meanwhile.
  class Reader {
   public:
    explicit Reader(const SiteTable& table) : table_(table), lock_(table.mutex_) {}

    // These give kNoSite, 0 or null for the unknown.
    uint32_t Site(uint64_t hash) const { return table_.contents_.sites.Find(hash); }
    uint32_t Text(uint64_t hash) const { return table_.contents_.texts.Find(hash); }
    const KnownStack* Stack(uint64_t hash) const {
      const uint32_t number = table_.contents_.stack_numbers.Find(hash);
      return number == 0 ? nullptr : &table_.contents_.stacks[number - 1];
    }
    std::optional<uint32_t> Path(const WaitingFrame& start) const {
      return table_.contents_.paths.Find(start);
    }
    bool has_room_for_path() const { return !table_.contents_.paths.is_full(); }

   private:
    const SiteTable& table_;
    std::shared_lock<std::shared_mutex> lock_;
  };

  explicit SiteTable(SiteSink& sink) : sink_(sink) {}

  // These tell the sink, and return the new id.
  uint32_t AddSite(uint64_t hash, const SiteDefinition& site);
  uint32_t AddText(uint64_t hash, std::string_view text);

  void AddStack(uint64_t hash, const KnownStack& stack);
  void AddPath(std::span<const PathStep> path);
  void Clear();
  // Call before looking up native addresses.
  void ClearIfCodeHasGone() {
    if (closings_seen_ != library_closings) [[unlikely]] {
      LookForUnloads();
    }
  }

 private:
  struct Contents {
    HashIndex sites;
    HashIndex texts;
    HashIndex stack_numbers;  // From 1.
    std::vector<KnownStack> stacks;
    size_t stack_bytes = 0;
    NativePaths paths;  // With a limit of its own.
  };

  void AddId(HashIndex& index, uint64_t hash, uint32_t id);
  void ClearIfFull();
  void StartGeneration();
  void LookForUnloads();

  SiteSink& sink_;
  mutable std::shared_mutex mutex_;
  Contents contents_;
  uint32_t first_id_ = 1;  // Of this generation.
  std::atomic<uint64_t> closings_seen_ = UINT64_MAX;
  std::optional<uint64_t> unloads_;  // As the loader counts them.
};

}  // namespace lockstep
