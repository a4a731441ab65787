#include "collector/wording/wording.h"

#include <map>
#include <typeindex>

#include "collector/wording/context.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

std::map<std::type_index, Entry>& Entries() {
  static std::map<std::type_index, Entry> entries;
  return entries;
}

}  // namespace

bool AddEntry(const std::type_info& evidence, Entry entry) {
  return Entries().emplace(evidence, entry).second;
}

Finding Word(const Diagnosis& diagnosis, Redactor& redactor) {
  Finding finding{.kind = diagnosis.kind,
                  .severity = diagnosis.severity,
                  .grounds = diagnosis.grounds,
                  .culprits = diagnosis.culprits,
                  .waiting = diagnosis.waiting,
                  .count = diagnosis.count,
                  .began_at = diagnosis.began_at,
                  .closed_at = diagnosis.closed_at,
                  .awaits_members = diagnosis.awaits_members,
                  .ends_job = diagnosis.EndsJob()};
  Writer out(finding, redactor);
  out.merged_culprits = diagnosis.merged_culprits;
  Entries().at(diagnosis.evidence.type())(out, diagnosis.evidence);
  for (const Quote& quote : diagnosis.quotes) finding.log_lines.push_back(redactor.Line(quote));
  out.Conclude();
  WordContext(out, diagnosis.context);
  return finding;
}

UncheckedCalls Word(Unchecked reason, uint64_t calls) {
  switch (reason) {
    case Unchecked::kLost:
      return {"lost", calls, "records were lost"};
    case Unchecked::kMemberUnheard:
      return {"member_unheard", calls, "no records came from another member"};
    case Unchecked::kTooFarApart:
      return {"too_far_apart", calls, "a member was too far behind the others"};
    case Unchecked::kRenumbered:
      return {"renumbered", calls, "members number their calls differently"};
    case Unchecked::kAnySource:
      return {"any_source", calls, "a receive from any rank cannot be paired"};
    case Unchecked::kMixedWithMessages:
      return {"mixed_with_messages", calls, "a rank answered a collective with sends and receives"};
    case Unchecked::kUnknownOperation:
      return {"unknown_operation", calls, "the operation is unknown"};
    case Unchecked::kUnknownBackend:
      return {"unknown_backend", calls, "the backend's rules for messages are unknown"};
    case Unchecked::kUnpaired:
      return {"unpaired", calls, "one-sided calls and messages without a peer cannot be paired"};
    case Unchecked::kUnclearGroup:
      return {"unclear_group", calls, "the group's members are unclear"};
    case Unchecked::kCountsUnheard:
      return {"counts_unheard", calls,
              "ranks may disagree on the counts of an all_to_all, and not all of them sent theirs"};
    default:
      return {"over_budget", calls, "the job has more groups than the collector can hold"};
  }
}

}  // namespace lockstep
