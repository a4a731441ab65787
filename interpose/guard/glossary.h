// What the numbers in a call's record stand for. They differ from process to process, so the
// guard compares what they name.
#pragma once

#include <map>
#include <mutex>

#include "interpose/runtime/call.h"
#include "proto/guard_messages.h"

namespace lockstep {

class Glossary final : public SiteSink {
 public:
  // Adds the call's lines, keys and step.
  void Describe(const Call& call, guard::Statement& statement) const;

  void DefineSite(uint32_t id, const SiteDefinition& site) override;
  void DefineText(uint32_t id, std::string_view text) override;
  void StartGeneration(uint32_t first_id) override;

 private:
  struct KnownSite {
    std::string where;
    std::vector<uint64_t> lines;
    std::vector<std::optional<guard::Key>>
        labels;  // Without their texts. Empty for what is no key.
  };

  mutable std::mutex mutex_;
  std::map<uint32_t, KnownSite> sites_;
  std::map<uint32_t, std::string> texts_;
  uint32_t generation_start_ = 0;
};

}  // namespace lockstep
