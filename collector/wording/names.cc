#include "collector/wording/names.h"

#include <fmt/format.h>

#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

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

std::string NamePeer(const CallRef& call) {
  switch (call.direction) {
    case CallRef::Direction::kTo:
      return fmt::format(" to rank {}", NumberOf(call.peer));
    case CallRef::Direction::kFrom:
      return fmt::format(" from rank {}", NumberOf(call.peer));
    case CallRef::Direction::kFromAnyone:
      return " from anyone";
    default:
      return "";
  }
}

}  // namespace

CodeLine CodeOf(const Frame& frame) {
  return {frame.file.empty() ? frame.module : frame.file, frame.line,
          WithoutParameters(frame.function), frame.source};
}

std::string Where(const Site& site) {
  return Where(site.cited() == nullptr ? CodeLine{} : CodeOf(*site.cited()));
}

std::vector<Label> LabelsOf(const std::vector<Label>& labels,
                            const std::array<int32_t, kMaxCounters>& counters) {
  std::vector<Label> known;
  size_t counter = 0;
  for (const Label& label : labels) {
    if (label.text) {
      known.push_back(label);
    } else if (counter < kMaxCounters && counters[counter++] != Call::kTooLarge) {
      known.emplace_back(label).number = counters[counter - 1];
    }
  }
  return known;
}

std::string OperationOf(const CallSpec& spec) {
  return spec.shown().empty() ? "call" : spec.shown();
}

std::string NameTensor(const CallSpec& spec) {
  const Signature& signature = spec.signature;
  if (signature.dtype.empty() && !spec.shape) return "";
  const std::string dtype = signature.dtype.empty() ? "tensor" : signature.dtype;
  if (spec.shape) return fmt::format("{}[{}]", dtype, fmt::join(*spec.shape, ","));
  return signature.count ? fmt::format("{}[{}]", dtype, *signature.count) : dtype;
}

std::string NameArguments(const CallRef& call, Redactor& redactor) {
  const CallSpec& spec = call.spec();
  const Signature& signature = spec.signature;
  std::string text = OperationOf(spec);
  if (!spec.IsBarrier()) {
    if (const std::string tensor = NameTensor(spec); !tensor.empty()) text += " " + tensor;
    if (!signature.reduction.empty() && signature.reduction != "sum")
      text += " " + signature.reduction;
    if (signature.root.value_or(0) != 0 && spec.shown_as.empty())
      text += fmt::format(" root {}", *signature.root);
  }
  if (spec.graph_ordinal != 0) text += fmt::format(" of graph {}", spec.graph_ordinal);
  return call.key == nullptr ? text : text + " " + redactor.Key(*call.key->text);
}

std::string NameCall(const CallRef& call, Redactor& redactor) {
  const CallSpec& spec = call.spec();
  const bool is_message = call.direction != CallRef::Direction::kAll;
  std::string text = is_message ? spec.signature.operation : OperationOf(spec);
  if (call.key != nullptr)
    text += (!call.HasVariableKey() ? " of module "
             : spec.IsBarrier()     ? " for "
                                    : " of ") +
            redactor.Key(*call.key->text);
  return text + NamePeer(call) + (spec.in_backward ? " in backward()" : "");
}

std::string NameCallAt(const CallRef& call, Redactor& redactor) {
  const std::string name = NameCall(call, redactor);
  return call.site().cited() == nullptr ? name : fmt::format("{} at {}", name, Where(call));
}

std::string ShortName(const GroupRef& group) {
  constexpr size_t kLongestName = 24;  // PyTorch names some groups by a long hash.
  if (group.backend->is_rendezvous) return "the rendezvous";
  if (group.name.empty()) return fmt::format("communicator {}", group.serial);
  return group.name == kDefaultGroupName ? "default" : group.name.substr(0, kLongestName);
}

GroupRef Unlabelled(GroupRef group) {
  group.label.clear();
  return group;
}

std::string LabelOf(const GroupRef& group) {
  return group.label.empty() ? ShortName(group) : group.label;
}

std::string NameGroup(const GroupRef& group) {
  return (group.backend->is_rendezvous || group.name.empty() ? "" : "group ") + LabelOf(group);
}

std::string NameGroupInFull(const GroupRef& group) {
  const std::string members = group.declared_members.empty()
                                  ? Count(group.size, "rank")
                                  : NameRanks(Sorted(group.declared_members));
  if (group.backend->is_rendezvous) return fmt::format("{} ({})", NameGroup(group), members);
  return fmt::format("{} ({}, {})", NameGroup(group), group.backend->name, members);
}

std::string NameEnd(const EndRef& end, const Redactor& redactor, bool of_several) {
  if (end.exception) {
    const std::string message = redactor.Headline(end.exception->message);
    return fmt::format("raised {} at {}{}{}", end.exception->type,
                       Where(*end.exception->stack.site), message.empty() ? "" : ": ", message);
  }
  const std::string killed = of_several ? "were killed" : "was killed";
  if (const std::optional<uint32_t> signal = end.end->signal)
    return (IsOutsideSignal(*signal) ? killed + " by " : "crashed with ") + NameSignal(*signal);
  return end.end->exit_code ? fmt::format("exited with code {}", *end.end->exit_code) : killed;
}

}  // namespace lockstep
