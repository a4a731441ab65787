#pragma once

#include <fmt/format.h>

#include "collector/checks/alignment/decision.h"
#include "collector/diagnosis/diagnosis.h"
#include "collector/wording/advice.h"
#include "collector/wording/names.h"

namespace lockstep {

// A finding while it is being worded.
class Writer {
 public:
  Writer(Finding& finding, Redactor& redactor) : finding(finding), redactor(redactor) {}

  template <typename... Values>
  void Summary(fmt::format_string<Values...> text, Values&&... values) {
    finding.summary += fmt::format(text, std::forward<Values>(values)...);
  }
  template <typename... Values>
  void Detail(fmt::format_string<Values...> text, Values&&... values) {
    finding.details.push_back(fmt::format(text, std::forward<Values>(values)...));
  }
  void Advise(std::string_view advice) { finding.advice = advice; }

  std::string Name(const CallRef& call) { return NameCall(call, redactor); }
  std::string NameAt(const CallRef& call) { return NameCallAt(call, redactor); }
  std::string Key(const Label& key) { return redactor.Key(*key.text); }
  // "pid 7 on node1"
  std::string Name(const ProcessRef& process) {
    return fmt::format("pid {} on {}", process.pid, redactor.Host(process.host));
  }

  // Each adds a site unless the finding has its six, or merges it with an equal one.
  void Cite(const Ranks& ranks, const Stack& stack);
  void Cite(const Ranks& ranks, const CallRef& call);
  // Adds where a process is, merged with others that are in the same place.
  void Locate(const Location& location);
  // Sets the step, and the counters that end the summary. It has named the innermost `told` itself.
  void Date(const When& when, size_t told = 0);
  void Decide(const std::optional<Decision>& decision);
  // Ends the summary, once the entry has run.
  void Conclude();

  Finding& finding;
  Redactor& redactor;
  Ranks merged_culprits;
  std::vector<std::string> counters;

 private:
  void TellHandled();
  CodeLine Code(const Frame& frame) const;
  std::vector<CodeLine> StackLines(const Site& site) const;

  // The first cited call that a culprit made for an exception.
  Interned<CallSpec> handling_;
  Ranks handlers_;
  bool cites_usual_call_ = false;
};

}  // namespace lockstep
