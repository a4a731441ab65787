#pragma once

#include <unordered_map>

#include "collector/guard/objection.h"

namespace lockstep {

// The keys on which a group's members have agreed. Keys may differ in a correct job, so a
// difference counts only against a history in which it cannot be chance.
class KeyMemory {
 public:
  // For the calls of any of the members.
  std::optional<Objection> Object(std::span<const StatedCall> calls) const;
  // From the calls of all members, once they have passed.
  void Learn(std::span<const StatedCall> calls);

 private:
  struct KeyHistory {
    uint32_t agreements = 0;
    uint64_t pairing = 0;  // Of the keys that it has met, if those were others.
  };

  // One variable.
  struct Source {
    std::unordered_map<uint64_t, KeyHistory> keys;
    uint32_t agreements = 0;
    uint64_t last_key = 0;
    uint64_t last_step = 0;
    bool has_varied = false;
    bool has_pairs = false;
    bool is_private = false;  // Its keys meet at random, as the names of shards do.
  };

  using Holders = std::vector<std::pair<const StatedCall*, const guard::Key*>>;

  static std::map<uint64_t, Holders> HoldersBySource(std::span<const StatedCall> calls);
  std::optional<Objection> ObjectToCrossedLoops(std::span<const StatedCall> calls) const;
  static bool WasAgreed(const Source& source, const guard::Key& key);
  static bool IsBreach(const Source& source, const Holders& holders);
  void LearnAgreement(Source& source, const Holders& holders);
  void LearnPairing(Source& source, const Holders& holders);
  KeyHistory* HistoryOf(Source& source, uint64_t key);

  std::unordered_map<uint64_t, Source> sources_;
  size_t remembered_ = 0;
};

}  // namespace lockstep
