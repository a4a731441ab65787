// The lines that NCCL_DEBUG makes: "host:pid:tid [device] NCCL INFO …".
#pragma once

#include <map>
#include <unordered_map>

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

Signature SignatureOf(const NcclCall& call);
// Its line is not kept, so this has the parts that matter.
Quote QuoteOf(const NcclCall& call, const std::string& file);

class NcclReader {
 public:
  // `communicators` counts those of all files, which share the room for calls.
  explicit NcclReader(size_t* communicators) : communicators_(communicators) {}

  // The usual line, which needs no voice. False if it is another.
  bool ReadCall(Run& run, std::string_view text, uint64_t number);
  // Whether another process takes the place of one whose work is known.
  bool BeginsAgain(const Run& run, std::string_view text) const;
  void Read(Run& run, const Line& line);

 private:
  struct Head {
    std::string_view host;
    uint32_t pid = 0;
    Rank device = 0;
  };
  struct Speaker {
    std::string host;
    std::unordered_map<uint64_t, Communicator*> communicators;  // By its own pointer.
    bool lost_line = false;
  };
  using Seat = std::tuple<std::string, Rank, Rank, uint32_t>;  // Host, device, rank and size.

  static std::optional<Head> ParseHead(std::string_view before);
  Speaker* SpeakerOf(const Head& head);
  Communicator* Add(Run& run, const Head& head, Speaker& speaker, uint64_t pointer, uint32_t size);
  void ReadOneCall(Run& run, std::string_view before, std::string_view message, uint64_t number);
  void ReadSetUp(Run& run, Head head, Speaker& speaker, std::string_view message, const Line& line);

  size_t* communicators_;
  std::unordered_multimap<uint32_t, Speaker> speakers_;             // By pid.
  std::map<Seat, std::pair<uint32_t, const Communicator*>> seats_;  // With the pid.
};

}  // namespace lockstep::logs
