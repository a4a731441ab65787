#include "collector/checks/describe.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "collector/checks/snapshot.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

constexpr size_t kMaxSites = 6;
constexpr size_t kMaxCallers = 4;
constexpr size_t kMaxWhereabouts = 4;
constexpr size_t kMaxStackLines = 12;
constexpr size_t kLastCallsShown = 3;
constexpr size_t kNeighboursSearched = 512;

struct Variation {
  size_t calls = 0;
  size_t changes = 0;
};

Variation VariationOf(const Label& key, const Track& track) {
  Variation variation;
  const Label* previous = &key;
  // A framework may make several calls for one value, such as a barrier, a sum and a count.
  std::set<uint64_t> places_of_value;
  const size_t searched = std::min(track.kept.size(), kNeighboursSearched);
  for (auto call = track.kept.end() - searched; call != track.kept.end(); ++call) {
    const Label* label = call->spec->KeyFrom(key.source);
    if (label == nullptr) continue;
    if (std::exchange(previous, label)->text != label->text) {
      ++variation.changes;
      places_of_value.clear();
    }
    const bool begins_value = places_of_value.empty();
    if (!places_of_value.insert(call->spec->site->place).second || begins_value ||
        !IsFrameworks(*label, *call->spec->site)) {
      ++variation.calls;
    }
  }
  return variation;
}

// As in `self.log("loss", value)`, which the framework turns into a reduction.
bool IsWrittenAtCitedLine(const Label& key, const CallSpec& spec) {
  const std::string& source = spec.site->cited()->source;
  const bool reduces = OperationOf(spec) == "barrier" || OperationOf(spec) == "all_reduce";
  return reduces && key.frame < spec.site->cited_index &&
         (source.find('"' + *key.text + '"') != source.npos ||
          source.find('\'' + *key.text + '\'') != source.npos);
}

// A C++ parameter list can be longer than the rest of a report.
std::string WithoutParameters(const std::string& function) {
  size_t at = function.rfind(')');
  for (int depth = 0; at != function.npos && at > 0; --at) {
    depth += function[at] == ')' ? 1 : function[at] == '(' ? -1 : 0;
    if (depth == 0)
      return function.compare(at, 10, "(anonymous") == 0 ? function : function.substr(0, at);
  }
  return function;
}

std::string NamePeer(const Track& track) {
  if (track.channel->type != Channel::Type::kPair) return "";
  const std::vector<Track>& ends = track.channel->tracks;
  if (ends[0].seat == ends[1].seat && track.seat->receives_from_anyone) return " from anyone";
  return &track == &ends[Channel::kSender]
             ? fmt::format(" to rank {}", ends[Channel::kReceiver].seat->global)
             : fmt::format(" from rank {}", ends[Channel::kSender].seat->global);
}

void AddSite(Finding& finding, const Ranks& ranks, const Site& site,
             const std::vector<Label>& labels) {
  if (site.cited() == nullptr) return;
  CitedSite cited{ranks, CodeOf(*site.cited())};
  for (const Label& label : labels) {
    if (std::ranges::any_of(cited.labels, [&](auto& old) { return old.first == label.name; }))
      continue;
    if (label.text) {
      cited.labels.emplace_back(label.name, *label.text);
    } else {
      cited.labels.emplace_back(label.name, label.number);
    }
  }
  for (const uint32_t index : site.own) {
    const Frame& frame = *site.frames[index];
    if (index > site.cited_index && frame.origin == Frame::Origin::kUser &&
        cited.callers.size() < kMaxCallers) {
      cited.callers.push_back(CodeOf(frame));
    }
  }
  for (CitedSite& old : finding.sites) {
    if (old.code != cited.code || old.callers != cited.callers) continue;
    if (old.labels != cited.labels && old.ranks == ranks) return;
    if (old.labels != cited.labels) continue;
    old.ranks.insert(old.ranks.end(), ranks.begin(), ranks.end());
    old.ranks = Sorted(std::move(old.ranks));
    return;
  }
  if (finding.sites.size() < kMaxSites) finding.sites.push_back(std::move(cited));
}

// The innermost frames, which say what the thread is doing, and the job's own, which say why.
std::vector<CodeLine> StackLines(const Site& site) {
  constexpr uint32_t kInnermostShown = 3;
  std::vector<CodeLine> lines;
  const bool has_python = !site.frames.empty() && site.frames.front()->module.empty();
  for (const auto& frame : site.frames) {
    if (!has_python || frame->module.empty()) continue;
    // From here on, the native frames are the interpreter's.
    if (frame->function.starts_with("Py") || frame->function.starts_with("_Py") ||
        lines.size() == kInnermostShown)
      break;
    if (!frame->function.empty()) lines.push_back(CodeOf(*frame));
  }
  for (uint32_t i = 0; i < site.frames.size() && lines.size() < kMaxStackLines; ++i) {
    const Frame& frame = *site.frames[i];
    if (has_python && !frame.module.empty()) break;
    if (i < kInnermostShown || frame.origin != Frame::Origin::kRuntime)
      lines.push_back(CodeOf(frame));
  }
  return lines;
}

}  // namespace

CodeLine CodeOf(const Frame& frame) {
  return {frame.file.empty() ? frame.module : frame.file, frame.line,
          WithoutParameters(frame.function), frame.source};
}

std::string Where(const Site& site) {
  return Where(site.cited() == nullptr ? CodeLine{} : CodeOf(*site.cited()));
}

const Label* TellingKey(const CallSpec& spec, const Track& track) {
  if (spec.in_backward) return nullptr;
  const Site& site = *spec.site;
  const Label* varying = nullptr;
  size_t most_changes = 0;
  const Label* lone = nullptr;
  for (const uint32_t index : spec.keys) {
    const Label& key = spec.labels[index];
    if (key.frame >= site.frames.size() || IsSetting(key, site)) continue;
    // The user knows a framework's key best in the form in which they passed it.
    if (varying != nullptr && (!IsFrameworks(*varying, site) || key.frame > site.cited_index))
      break;
    const Variation variation = VariationOf(key, track);
    // A key changes with almost every call. A phase or a file name is only context.
    if (variation.changes > 0 && 3 * variation.changes + 1 >= variation.calls &&
        variation.changes >= most_changes) {
      varying = &key;
      most_changes = variation.changes;
    }
    if (lone != nullptr || variation.changes > 0) continue;
    const bool is_in_loop = !site.frames[key.frame]->loops.empty();
    const bool is_first_of_its_kind = variation.calls <= 1 && !IsFrameworks(key, site);
    if ((key.frame == site.own.front() && (is_in_loop || is_first_of_its_kind)) ||
        IsWrittenAtCitedLine(key, spec)) {
      lone = &key;
    }
  }
  return varying != nullptr ? varying : lone;
}

const std::string& OperationOf(const CallSpec& spec) {
  return spec.shown_as.empty() ? spec.signature.operation : spec.shown_as;
}

std::string NameTensor(const CallSpec& spec) {
  const Signature& signature = spec.signature;
  if (signature.dtype.empty()) return "";
  if (spec.shape) return fmt::format("{}[{}]", signature.dtype, fmt::join(*spec.shape, ","));
  return signature.count ? fmt::format("{}[{}]", signature.dtype, *signature.count)
                         : signature.dtype;
}

std::string NameArguments(const CallSpec& spec, const Track& track) {
  std::string text = OperationOf(spec);
  if (text != "barrier") {
    const Signature& signature = spec.signature;
    if (!signature.dtype.empty()) text += " " + NameTensor(spec);
    if (!signature.reduction.empty() && signature.reduction != "sum" &&
        signature.reduction != kUnknownReduction)
      text += " " + signature.reduction;
    if (signature.root.value_or(0) != 0 && spec.shown_as.empty())
      text += fmt::format(" root {}", *signature.root);
  }
  if (const Label* key = TellingKey(spec, track)) text += fmt::format(" '{}'", *key->text);
  return text;
}

std::string NameCall(const CallSpec& spec, const Track& track) {
  const bool is_pair = track.channel->type == Channel::Type::kPair;
  std::string text = is_pair ? spec.signature.operation : OperationOf(spec);
  if (const Label* key = TellingKey(spec, track)) {
    text += fmt::format(" {} '{}'", text == "barrier" ? "for" : "of", *key->text);
  }
  return text + NamePeer(track) + (spec.in_backward ? " in backward()" : "");
}

std::string NameCallAt(const CallSpec& spec, const Track& track) {
  if (spec.site->cited() == nullptr) return NameCall(spec, track);
  return fmt::format("{} at {}", NameCall(spec, track), Where(*spec.site));
}

std::string NameGroup(const Group& group) {
  if (group.backend == Backend::kRendezvous) return "the rendezvous";
  if (group.name.empty()) return fmt::format("communicator {}", group.serial);
  constexpr size_t kLongestName = 24;  // PyTorch names some groups by a long hash.
  return "group " + (group.name == "0" ? "default" : group.name.substr(0, kLongestName));
}

std::string NameGroupInFull(const Group& group) {
  const std::string members = group.declared_members.empty()
                                  ? Count(group.seats.size(), "rank")
                                  : NameRanks(Sorted(group.declared_members));
  if (group.backend == Backend::kRendezvous)
    return fmt::format("{} ({})", NameGroup(group), members);
  return fmt::format("{} ({}, {})", NameGroup(group),
                     group.backend == Backend::kGloo ? "gloo" : "nccl", members);
}

void Cite(Finding& finding, const Ranks& ranks, const Stack& stack) {
  if (stack.site) AddSite(finding, ranks, *stack.site, stack.labels);
}

void Cite(Finding& finding, const Ranks& ranks, const Call& call) {
  std::vector<Label> labels;
  size_t counter = 0;
  for (const Label& label : call.spec->labels) {
    if (label.text) {
      labels.push_back(label);
    } else if (counter < kMaxCounters && call.counters[counter++] != Call::kTooLarge) {
      labels.emplace_back(label).number = call.counters[counter - 1];
    }
  }
  AddSite(finding, ranks, *call.spec->site, labels);
}

const ThreadStack* MainStack(const Process& process) {
  const auto main = std::ranges::find(process.stacks, true, &ThreadStack::main);
  return main == process.stacks.end() || main->stack.site->cited() == nullptr ? nullptr : &*main;
}

void Locate(Finding& finding, const Process& process) {
  Whereabouts place{{process.rank.value_or(0)}, process.host, process.pid, "alive"};
  const ThreadStack* thread = process.stopped ? nullptr : MainStack(process);
  if (process.stopped) place.state = "stopped by a signal or a debugger";
  if (thread != nullptr) {
    if (thread->activity == "running") {
      place.state = "running";
    } else if (!thread->activity.empty()) {
      place.state = "blocked in " + thread->activity;
    }
    place.stack = StackLines(*thread->stack.site);
  } else {
    const size_t shown = std::min(process.recent.size(), kLastCallsShown);
    for (auto call = process.recent.end() - shown; call != process.recent.end(); ++call) {
      place.last_calls.push_back(NameCallAt(*call->spec, *call->track));
    }
  }
  for (Whereabouts& old : finding.whereabouts) {
    if (old.state == place.state && old.stack == place.stack &&
        old.last_calls == place.last_calls) {
      old.ranks.insert(std::ranges::upper_bound(old.ranks, place.ranks[0]), place.ranks[0]);
      return;
    }
  }
  if (finding.whereabouts.size() < kMaxWhereabouts) finding.whereabouts.push_back(std::move(place));
}

}  // namespace lockstep
