#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/model/call_observer.h"
#include "collector/model/model.h"
#include "collector/wording/finding.h"

namespace lockstep {

// What equal calls share. It is a copy, since an observer may outlive the model's pools.
struct CallFacts {
  std::string operation;
  Signature signature;
  std::optional<std::vector<uint64_t>> shape;
  std::string tensor;  // "float32[3,4]"
  uint64_t bytes = 0;
  CodeLine code;
  std::vector<CodeLine> callers;  // The job's own, innermost first.
  bool in_backward = false;
  std::vector<Label> labels;  // Innermost first.
  std::string key;            // The string label that names the call, or empty.
  uint64_t likeness = 0;      // Equal for equal arguments at one place, whatever the labels.
};

// One rank's call, with its outcome. Times are on the process's clock.
struct SeenCall {
  enum class State { kFinished, kPending, kFailed, kCaptured, kUnknown };

  std::shared_ptr<const CallFacts> facts;
  const Sequence* sequence = nullptr;
  uint64_t position = 0;
  uint64_t call_id = 0;
  std::array<int32_t, kMaxCounters> counters{};
  Micros entered_us = 0;
  Micros ended_us = 0;  // For a pending call, when its process was last heard.
  uint32_t stream = 0;
  State state = State::kUnknown;

  const Process& process() const { return *sequence->member->process; }
  const Group& group() const { return *sequence->channel->group; }
  Rank rank() const { return sequence->member->global; }
  // The other end of a send or a receive, where it is known.
  std::optional<Rank> peer() const;
  // Of two labels with one name, the inner.
  CitedSite::Labels Labels() const;
};

std::string_view NameOf(SeenCall::State state);
// What one rank passes to the call.
uint64_t BytesOf(const CallSpec& spec);

// Pairs each call's entry with its finish, and hands it on as soon as its outcome is known. It
// holds only unfinished calls.
class CallStream : public CallObserver {
 public:
  using Sink = std::function<void(const SeenCall&)>;
  using Edit = std::function<void(CallFacts&)>;

  CallStream(Sink sink, Edit edit) : sink_(std::move(sink)), edit_(std::move(edit)) {}

  void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) override;
  void OnFinish(const Process& process, uint64_t call_id, Micros time_us) override;
  // Hands on the calls that never finished.
  void Conclude(const Model& model);

 private:
  std::shared_ptr<const CallFacts> FactsOf(const CallSpec& spec);

  const Sink sink_;
  const Edit edit_;
  std::unordered_map<uint64_t, std::shared_ptr<const CallFacts>> facts_;
  std::unordered_map<const Process*, std::map<uint64_t, SeenCall>> unfinished_;  // By call_id.
};

}  // namespace lockstep
