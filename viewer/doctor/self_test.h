#pragma once

#include <optional>
#include <string>
#include <vector>

#include "viewer/doctor/checkup.h"
#include "viewer/doctor/runner.h"
#include "viewer/doctor/target.h"

namespace lockstep::doctor {

// What self_test.py writes down. It leaves out what it did not get to.
struct Facts {
  std::string python_version;
  std::string python_path;
  bool has_shim = false;
  std::string preload;
  bool disabled = false;
  bool labels_off = false;
  bool completion_off = false;
  std::string import_error;
  std::string torch_version;
  std::string torch_path;
  bool has_gloo = false;
  bool has_nccl = false;
  std::string nccl_version;
  std::string nccl_path;  // Empty if no libnccl is loaded.
  int gpus = 0;
  bool shares_gpu = false;  // Both ranks use the only GPU.
  int gloo_calls = 0;       // Made, over all ranks.
  int nccl_calls = 0;
};

struct SelfTest {
  Ran ran;
  Facts facts;
  Sight gloo{"Gloo"};
  Sight nccl{"NCCL"};
  uint32_t processes_heard = 0;
  bool nccl_is_hidden = false;  // PyTorch's calls were recorded, and never reached NCCL's hooks.
  std::vector<std::string> limitations;
};

// Runs two ranks on the target's Python under `lockstep run`, and reads their trace.
SelfTest RunSelfTest(const Target& target, const Runner& runner);

}  // namespace lockstep::doctor
