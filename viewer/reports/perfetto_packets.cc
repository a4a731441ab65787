#include "viewer/reports/perfetto_packets.h"

#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

constexpr int kPacketsPerWrite = 1024;
constexpr size_t kMaxInterned = 16384;

}  // namespace

void PerfettoPackets::NextPacket() {
  const bool starts_afresh =
      packet_ == nullptr ||
      event_names_.size() + argument_names_.size() + argument_texts_.size() >= kMaxInterned;
  if (unsent_.packet_size() == kPacketsPerWrite) Flush();
  packet_ = unsent_.add_packet();
  packet_->set_sequence_id(1);
  packet_->set_flags(perfetto::Packet::USES_INTERNED |
                     (starts_afresh ? perfetto::Packet::FORGET_INTERNED : 0));
  if (starts_afresh) event_names_ = argument_names_ = argument_texts_ = {};
}

void PerfettoPackets::NextEvent(perfetto::Event::Type type, uint64_t track, Micros time) {
  NextPacket();
  packet_->set_timestamp(static_cast<uint64_t>(time) * 1000);
  packet_->mutable_event()->set_type(type);
  packet_->mutable_event()->set_track_uuid(track);
}

template <typename Define>
uint64_t PerfettoPackets::Intern(Ids& ids, const std::string& text, Define define) {
  const auto [entry, added] = ids.try_emplace(text, ids.size() + 1);
  if (added) {
    perfetto::InternedText* definition = (packet_->mutable_interned()->*define)();
    definition->set_id(entry->second);
    definition->set_text(Printable(text));
  }
  return entry->second;
}

uint64_t PerfettoPackets::AddProcess(const std::string& name, uint32_t pid) {
  NextPacket();
  packet_->mutable_track()->set_uuid(++tracks_);
  // Pids repeat from host to host, and Perfetto would take those processes for one.
  if (pid == 0 || pids_.contains(pid)) pid = pids_.empty() ? 1 : *pids_.rbegin() + 1;
  pids_.insert(pid);
  packet_->mutable_track()->mutable_process()->set_pid(static_cast<int32_t>(pid));
  packet_->mutable_track()->mutable_process()->set_name(Printable(name));
  return tracks_;
}

uint64_t PerfettoPackets::AddTrack(const std::string& name, uint64_t parent) {
  NextPacket();
  packet_->mutable_track()->set_uuid(++tracks_);
  packet_->mutable_track()->set_name(Printable(name));
  if (parent != 0) packet_->mutable_track()->set_parent_uuid(parent);
  return tracks_;
}

void PerfettoPackets::Begin(uint64_t track, Micros time, const std::string& name) {
  NextEvent(perfetto::Event::BEGIN, track, time);
  packet_->mutable_event()->set_name_id(
      Intern(event_names_, name, &perfetto::InternedTexts::add_event_names));
}

void PerfettoPackets::Mark(uint64_t track, Micros time, const std::string& name) {
  Begin(track, time, name);
  packet_->mutable_event()->set_type(perfetto::Event::INSTANT);
}

perfetto::Event::Argument& PerfettoPackets::NextArgument(const std::string& name) {
  perfetto::Event::Argument& argument = *packet_->mutable_event()->add_arguments();
  argument.set_name_id(Intern(argument_names_, name, &perfetto::InternedTexts::add_argument_names));
  return argument;
}

void PerfettoPackets::AddArgument(const std::string& name, int64_t number) {
  NextArgument(name).set_number(number);
}

void PerfettoPackets::AddArgument(const std::string& name, const std::string& text) {
  if (text.empty()) return;
  NextArgument(name).set_text_id(
      Intern(argument_texts_, text, &perfetto::InternedTexts::add_argument_texts));
}

void PerfettoPackets::End(uint64_t track, Micros time) {
  NextEvent(perfetto::Event::END, track, time);
}

void PerfettoPackets::Flush() {
  output_.Write(unsent_.SerializeAsString());
  unsent_.Clear();
}

}  // namespace lockstep
