// The entries of wording: one for each type of evidence.
#pragma once

#include <any>

#include "collector/checks/alignment/blame.h"
#include "collector/wording/writer.h"

namespace lockstep {

using Entry = void (*)(Writer&, const std::any&);

bool AddEntry(const std::type_info& evidence, Entry entry);

// Begins the entry for `Evidence`. Its body sees the Writer as `out`, and the evidence as `name`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOCKSTEP_WORDING(Evidence, name)                                     \
  void Word(Writer& out, const Evidence& name);                              \
  const bool kHas##Evidence##Entry =                                         \
      AddEntry(typeid(Evidence), [](Writer& out, const std::any& evidence) { \
        Word(out, std::any_cast<const Evidence&>(evidence));                 \
      });                                                                    \
  void Word(Writer& out, const Evidence& name)
// NOLINTEND(bugprone-macro-parentheses)

// Other entries build on this one.
void Word(Writer& out, const UnequalCalls& calls);

}  // namespace lockstep
