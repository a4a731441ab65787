#include "collector/sources/logs/cues.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace lockstep::logs {
namespace {

struct Phrase {
  std::string_view text;
  Cue cue;
};

constexpr Phrase kPhrases[] = {
    {"NCCL INFO", kNcclCue},
    {"NCCL WARN", kNcclCue},

    {"WorkNCCL", kWatchdogCue},
    {"last completed", kWatchdogCue},
    {"watchdog got stuck", kWatchdogCue},
    {"Heartbeat monitor timed", kWatchdogCue},
    {"terminated with exception", kWatchdogCue},
    {"[TC][rank", kWatchdogCue},
    {"FlightRecorderHook", kWatchdogCue},
    {"failed collective:", kWatchdogCue},
    {"didn't join collective", kWatchdogCue},
    {"] Running collective", kWatchdogCue},

    {"Timed out waiting", kFailureCue},
    {"gloo/transport", kFailureCue},
    {"is setting up NCCL", kFailureCue},
    {"clients joined", kFailureCue},
    {"monitoredBarrier", kFailureCue},
    {"mismatch between collectives", kFailureCue},
    {"op.preamble.length", kFailureCue},
    {"Got completion", kFailureCue},
    {"closed by remote peer", kFailureCue},

    {"Traceback (most", kTracebackCue},
    {"During handling of", kTracebackCue},
    {"was the direct cause", kTracebackCue},
    {"Exception ignored", kTracebackCue},
    {"Exception in thread", kTracebackCue},
    {"--- Logging error", kTracebackCue},
    {"terminate called", kTracebackCue},
    {"what():", kTracebackCue},
    {"OutOfMemoryError: ", kTracebackCue},
    {"double free or", kTracebackCue},
    {"(): invalid ", kTracebackCue},

    {"Setting OMP_NUM_THREADS", kLauncherCue},
    {"ranks-filter", kLauncherCue},
    {"ranks_filter", kLauncherCue},
    {"closing signal", kLauncherCue},
    {"failed (exitcode", kLauncherCue},
    {"(local_rank:", kLauncherCue},
    {"death signal", kLauncherCue},
    {" via signal SIG", kLauncherCue},
    {" terminated with ", kLauncherCue},
    {"Killing subprocess", kLauncherCue},
    {"exits with return", kLauncherCue},
    {"srun: error:", kLauncherCue},
    {" CANCELLED AT", kLauncherCue},
    {"exited on signal", kLauncherCue},

    {"Job summary", kRasCue},
    {"Communicators...", kRasCue},
    {"\"nccl_version\"", kRasCue},
    {"Communicator ranks", kRasCue},
    {"Missing communicator", kRasCue},
    {"considered dead", kRasCue},

    {"Python v2.", kStackDumpCue},
    {"Python v3.", kStackDumpCue},
    {"(idle): \"", kStackDumpCue},
    {"(active): \"", kStackDumpCue},
    {"(active+gil)", kStackDumpCue},
};

// Only every fourth place of a line is looked at. A phrase that is long enough covers one such
// place with four bytes, which begin at one of its first four.
constexpr size_t kStride = 4;
static_assert(std::ranges::all_of(kPhrases, [](const Phrase& phrase) {
  return phrase.text.size() >= 2 * kStride - 1;
}));

class CueIndex {
 public:
  CueIndex() {
    for (const Phrase& phrase : kPhrases) {
      for (size_t offset = 0; offset < kStride; ++offset) {
        uint16_t& first = first_[SlotOf(phrase.text.data() + offset)];
        entries_.push_back({&phrase, offset, first});
        first = entries_.size() - 1;
      }
    }
  }

  uint32_t Find(std::string_view line) const {
    uint32_t cues = 0;
    const uint16_t* const first = first_.data();
    const char* const text = line.data();
    for (size_t at = 0, size = line.size(); at + kStride <= size; at += kStride) {
      for (uint16_t i = first[SlotOf(text + at)]; i != 0; i = entries_[i].next) {
        const auto& [phrase, offset, next] = entries_[i];
        if (at >= offset && line.substr(at - offset).starts_with(phrase->text)) cues |= phrase->cue;
      }
    }
    return cues;
  }

 private:
  static constexpr int kSlotBits = 14;

  struct Entry {
    const Phrase* phrase = nullptr;
    size_t offset = 0;
    uint16_t next = 0;  // In the same slot.
  };

  static uint32_t SlotOf(const char* bytes) {
    uint32_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word * 0x9e37'79b1U >> (32 - kSlotBits);
  }

  std::array<uint16_t, 1 << kSlotBits> first_{};
  std::vector<Entry> entries_{1};  // The first stands for none.
};

}  // namespace

uint32_t FindCues(std::string_view line) {
  static const CueIndex kIndex;
  return kIndex.Find(line);
}

}  // namespace lockstep::logs
