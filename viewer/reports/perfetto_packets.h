#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "collector/model/units.h"
#include "viewer/reports/output.h"
#include "viewer/reports/perfetto.pb.h"

namespace lockstep {

// Writes Perfetto's packets, and each text that repeats only once.
class PerfettoPackets {
 public:
  explicit PerfettoPackets(Output& output) : output_(output) {}

  // Each returns the new track. One with no parent (0) stands above the processes.
  uint64_t AddProcess(const std::string& name, uint32_t pid);
  uint64_t AddTrack(const std::string& name, uint64_t parent);

  // Arguments belong to the event that was begun or marked last.
  void Begin(uint64_t track, Micros time, const std::string& name);
  void Mark(uint64_t track, Micros time, const std::string& name);
  void AddArgument(const std::string& name, int64_t number);
  void AddArgument(const std::string& name, const std::string& text);
  void End(uint64_t track, Micros time);

  void Flush();

 private:
  using Ids = std::unordered_map<std::string, uint64_t>;

  void NextPacket();
  void NextEvent(perfetto::Event::Type type, uint64_t track, Micros time);
  perfetto::Event::Argument& NextArgument(const std::string& name);
  template <typename Define>
  uint64_t Intern(Ids& ids, const std::string& text, Define define);

  Output& output_;
  perfetto::Trace unsent_;
  perfetto::Packet* packet_ = nullptr;  // The last of `unsent_`.
  Ids event_names_;
  Ids argument_names_;
  Ids argument_texts_;
  uint64_t tracks_ = 0;
  std::set<uint32_t> pids_;
};

}  // namespace lockstep
