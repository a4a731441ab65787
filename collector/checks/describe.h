#pragma once

#include <string>

#include "collector/finding.h"
#include "collector/model/process.h"

// Puts the model's calls, groups and processes into a finding's words.
namespace lockstep {

CodeLine CodeOf(const Frame& frame);
std::string Where(const Site& site);
inline std::string Where(const Call& call) { return Where(*call.spec->site); }

// The string label that tells this call from its neighbours on `track`, if there is one.
const Label* TellingKey(const CallSpec& spec, const Track& track);
const std::string& OperationOf(const CallSpec& spec);
// "float32[3,4]"
std::string NameTensor(const CallSpec& spec);
// "all_reduce float32[] 'roi_acc'"
std::string NameArguments(const CallSpec& spec, const Track& track);
// "all_reduce of 'roi_acc'"
std::string NameCall(const CallSpec& spec, const Track& track);
// "all_reduce of 'roi_acc' at train.py:22"
std::string NameCallAt(const CallSpec& spec, const Track& track);
// "group default"
std::string NameGroup(const Group& group);
// "group default (nccl, 3 ranks)"
std::string NameGroupInFull(const Group& group);

// Each adds a site unless the finding has its six, or merges it with an equal one.
void Cite(Finding& finding, const Ranks& ranks, const Stack& stack);
void Cite(Finding& finding, const Ranks& ranks, const Call& call);

// The sampled stack of the thread that matters, or null.
const ThreadStack* MainStack(const Process& process);
// Adds where the process is now, merged with others that are in the same place.
void Locate(Finding& finding, const Process& process);

}  // namespace lockstep
