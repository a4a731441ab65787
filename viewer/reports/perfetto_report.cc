#include "viewer/reports/perfetto_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/wording/job_label.h"
#include "collector/wording/names.h"
#include "collector/wording/phrases.h"
#include "viewer/reports/call_lines.h"
#include "viewer/reports/perfetto_packets.h"

namespace lockstep {

class PerfettoWriter::Tracks {
 public:
  Tracks(Output& output, Redactor& redactor) : packets_(output), redactor_(redactor) {}

  void Add(const SeenCall& call) {
    const CallFacts& facts = *call.facts;
    const Process& process = call.process();
    MemberTracks& member = members_[call.sequence->member];
    // A stream runs one call at a time, so the next begins when this has ended.
    Micros begin_us = call.entered_us;
    const bool takes_time = call.ended_us > call.entered_us;
    if (call.stream != 0 && takes_time) {
      Micros& free_us = member.stream_free_us[call.stream];
      if (free_us < call.ended_us) begin_us = std::max(begin_us, free_us);
      free_us = std::max(free_us, call.ended_us);
    }
    const bool is_queued = call.stream != 0 && call.state == SeenCall::State::kPending &&
                           !member.stuck_streams.insert(call.stream).second;
    const bool is_slice = takes_time && !is_queued;

    std::string name = facts.operation;
    if (!facts.key.empty()) name += " '" + facts.key + "'";
    if (call.state == SeenCall::State::kPending || call.state == SeenCall::State::kFailed)
      name += fmt::format(" ({})", NameOf(call.state));
    const uint64_t track = is_slice ? FreeLane(call, member, begin_us, call.ended_us).track
                                    : FreeLane(call, member, kAnyTime, 0).track;
    const Micros start = process.started_unix_us;
    is_slice ? packets_.Begin(track, start + begin_us, name)
             : packets_.Mark(track, start + call.entered_us, name);
    Describe(call);
    if (!is_slice) return;
    if (begin_us > call.entered_us) packets_.AddArgument("queued_us", begin_us - call.entered_us);
    packets_.End(track, start + call.ended_us);
  }

  void Conclude(const Analysis& analysis) {
    for (const Process& process : analysis.engine->model().processes) {
      if (process.IsGone() && process.rank && !process.IsLauncher()) MarkEnd(process);
    }
    const uint64_t track = packets_.AddTrack("lockstep findings", 0);
    for (const Finding& finding : analysis.report.findings) {
      packets_.Mark(track, finding.began_at != 0 ? finding.began_at : finding.detected_at,
                    fmt::format("{}: {}", NameOf(finding.severity), finding.summary));
      packets_.AddArgument("kind", std::string(NameOf(finding.kind)));
      packets_.AddArgument("culprits", NameRanks(finding.culprits));
      packets_.AddArgument("waiting", NameRanks(finding.waiting));
      packets_.AddArgument("advice", finding.advice);
    }
    for (const std::string& limitation : analysis.report.limitations)
      packets_.Mark(track, analysis.engine->model().now, "note: " + limitation);
    packets_.Flush();
  }

 private:
  static constexpr Micros kAnyTime = INT64_MAX;

  // Slices on one track must not overlap. Perfetto draws tracks of one name as one.
  struct Lane {
    uint64_t track = 0;
    Micros free_us = 0;
  };
  struct MemberTracks {
    std::vector<Lane> lanes;
    std::map<uint32_t, Micros> stream_free_us;
    std::set<uint32_t> stuck_streams;
  };

  uint64_t TrackOf(const Process& process) {
    const auto [entry, added] = processes_.try_emplace(&process);
    if (!added) return entry->second;
    const Attempt& attempt = *process.attempt;
    std::string name = NameRanks({process.rank.value_or(0)});
    if (!process.host.empty()) name += " on " + redactor_.Host(process.host);
    if (attempt.number > 0) name += fmt::format(", restart {}", attempt.number);
    if (!first_job_) first_job_ = attempt.job;
    if (attempt.job != first_job_) name += ", job " + JobLabel(attempt, redactor_);
    return entry->second = packets_.AddProcess(name, process.pid);
  }

  Lane& FreeLane(const SeenCall& call, MemberTracks& member, Micros begin_us, Micros end_us) {
    auto lane = std::ranges::find_if(member.lanes,
                                     [&](const Lane& each) { return each.free_us <= begin_us; });
    if (lane == member.lanes.end()) {
      lane = member.lanes.insert(
          lane, {packets_.AddTrack(NameGroup(GroupRef(call.group())), TrackOf(call.process()))});
    }
    lane->free_us = std::max(lane->free_us, end_us);
    return *lane;
  }

  void Describe(const SeenCall& call) {
    const CallFacts& facts = *call.facts;
    packets_.AddArgument("rank", LocalRank(call.rank()));
    packets_.AddArgument("position", static_cast<int64_t>(call.position + 1));
    packets_.AddArgument("call", NameOperands(call));
    packets_.AddArgument("bytes", static_cast<int64_t>(facts.bytes));
    packets_.AddArgument("state", std::string(NameOf(call.state)));
    packets_.AddArgument("site", Where(facts.code));
    packets_.AddArgument("source", facts.code.source);
    for (const auto& label : call.Labels()) {
      std::visit([&](const auto& value) { packets_.AddArgument("label_" + label.first, value); },
                 label.second);
    }
  }

  void MarkEnd(const Process& process) {
    packets_.Mark(packets_.AddTrack("end", TrackOf(process)),
                  process.started_unix_us + process.gone_us(), NameEnd(EndRef(process), redactor_));
  }

  PerfettoPackets packets_;
  Redactor& redactor_;
  std::unordered_map<const Process*, uint64_t> processes_;
  std::unordered_map<const Member*, MemberTracks> members_;
  std::optional<std::string> first_job_;
};

PerfettoWriter::PerfettoWriter(Output& output, Redactor& redactor)
    : tracks_(std::make_unique<Tracks>(output, redactor)) {}

PerfettoWriter::~PerfettoWriter() = default;

void PerfettoWriter::Add(const SeenCall& call) { tracks_->Add(call); }

void PerfettoWriter::Conclude(const Analysis& analysis) { tracks_->Conclude(analysis); }

}  // namespace lockstep
