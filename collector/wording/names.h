// What calls, groups, sites and ends are called.
#pragma once

#include <string>

#include "collector/checks/ending/end_reason.h"
#include "collector/diagnosis/references.h"
#include "collector/wording/finding.h"
#include "collector/wording/phrases.h"
#include "collector/wording/redactor.h"

namespace lockstep {

CodeLine CodeOf(const Frame& frame);
std::string Where(const Site& site);
inline std::string Where(const CallRef& call) { return Where(call.site()); }

// Its labels, with the values that its counters had.
std::vector<Label> LabelsOf(const std::vector<Label>& labels,
                            const std::array<int32_t, kMaxCounters>& counters);

std::string OperationOf(const CallSpec& spec);
// "float32[3,4]"
std::string NameTensor(const CallSpec& spec);
// "all_reduce float32[] 'roi_acc'"
std::string NameArguments(const CallRef& call, Redactor& redactor);
// "all_reduce of 'roi_acc'"
std::string NameCall(const CallRef& call, Redactor& redactor);
// "all_reduce of 'roi_acc' at train.py:22"
std::string NameCallAt(const CallRef& call, Redactor& redactor);

// "default"
std::string ShortName(const GroupRef& group);
// Goes by the name that released fields hold.
GroupRef Unlabelled(GroupRef group);
// "dp", or else its ShortName.
std::string LabelOf(const GroupRef& group);
// "group default"
std::string NameGroup(const GroupRef& group);
// "group default (nccl, 3 ranks)"
std::string NameGroupInFull(const GroupRef& group);

// "raised IndexError at train.py:25: index 0 is out of bounds", "was killed by SIGKILL"
std::string NameEnd(const EndRef& end, const Redactor& redactor, bool of_several = false);

}  // namespace lockstep
