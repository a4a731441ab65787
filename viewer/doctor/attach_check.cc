#include "viewer/doctor/attach_check.h"

#include <cstdlib>

#include "interpose/attach/access.h"

namespace lockstep::doctor {
namespace {

// The release whose Flight Recorder attach has been seen to read.
constexpr std::string_view kTorchWithKnownRecorder = "2.16.";

bool IsRecorderOff() {
  const char* size = std::getenv("TORCH_FR_BUFFER_SIZE");
  if (size == nullptr) size = std::getenv("TORCH_NCCL_TRACE_BUFFER_SIZE");
  return size != nullptr && size == std::string_view("0");
}

std::string WhatAttachSees(const std::string& torch_version) {
  if (torch_version.empty()) return "stacks";
  if (IsRecorderOff()) return "stacks only, because the Flight Recorder's size is 0";
  return torch_version.starts_with(kTorchWithKnownRecorder) ? "stacks, and PyTorch's calls"
                                                            : "stacks, and perhaps PyTorch's calls";
}

}  // namespace

void CheckAttach(const std::string& torch_version, Checkup& checkup) {
  const std::optional<attach::Obstacle> obstacle = FindObstacle(attach::Restrictions::Here());
  if (!obstacle) return checkup.parts.push_back({"Attach", "yes", WhatAttachSees(torch_version)});
  checkup.parts.push_back({"Attach", "no"});
  checkup.AddNote("`lockstep attach` cannot read a job here, because " + obstacle->cause + ".",
                  obstacle->fix);
}

}  // namespace lockstep::doctor
