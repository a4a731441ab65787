#include "collector/model/frameworks.h"

#include <algorithm>

namespace lockstep {
namespace {

using Origin = Frame::Origin;

struct PathRule {
  std::string_view part;
  Origin origin;
};

// The first match counts. The folders of a PyTorch checkout are listed, since a user's folder may
// be named "torch" too.
constexpr PathRule kPythonPaths[] = {
    {"-packages/torch/", Origin::kRuntime},
    {"-packages/typing_extensions.py", Origin::kRuntime},
    {"/torchinductor_", Origin::kRuntime},
    {"/torch/distributed/", Origin::kRuntime},
    {"/torch/nn/", Origin::kRuntime},
    {"/torch/autograd/", Origin::kRuntime},
    {"/torch/_", Origin::kRuntime},
    {"/torch/utils/", Origin::kRuntime},
    {"/torch/multiprocessing/", Origin::kRuntime},
    {"/torch/optim/", Origin::kRuntime},
    {"-packages/_pytest/", Origin::kRuntime},
    {"-packages/pluggy/", Origin::kRuntime},
    {"/site-packages/", Origin::kFramework},
    {"/dist-packages/", Origin::kFramework},
    {"/lib/python3", Origin::kRuntime},
    {"/lib64/python3", Origin::kRuntime},
};

constexpr std::string_view kTypedByUser[] = {"<string>", "<stdin>", "<ipython", "<python-in"};

constexpr std::string_view kRuntimeLibraries[] = {
    "libc.",    "libc-",   "libpthread",  "libstdc++", "libgomp", "libffi",
    "ld-linux", "libnccl", "libasan",     "libtsan",   "libcuda", "libtorch",
    "libc10",   "python",  "liblockstep", "libpython", "_ctypes", "["};

constexpr std::string_view kThreadStarters[] = {"/threading.py", "/concurrent/futures/thread.py"};

constexpr std::string_view kReductionNames[] = {"sum", "mean", "avg", "product", "min", "max"};

struct ExceptionRule {
  std::string_view in_type;
  std::string_view in_message;
  ExceptionMeaning meaning;
};

constexpr ExceptionRule kExceptions[] = {
    {"KeyboardInterrupt", "", ExceptionMeaning::kCtrlC},
    {"SignalException", "", ExceptionMeaning::kTerminated},
    {"SystemExit", "", ExceptionMeaning::kExit},
    {"DistNetworkError", "", ExceptionMeaning::kLostPeer},
    {"DistStoreError", "", ExceptionMeaning::kLostPeer},
    {"DistBackendError", "", ExceptionMeaning::kLostPeer},
    {"", "gloo/transport", ExceptionMeaning::kLostPeer},
    {"", "connectFullMesh", ExceptionMeaning::kLostPeer},
    {"", "Expected to have finished reduction", ExceptionMeaning::kUnusedParameters},
    {"", "Expected to mark a variable ready only once", ExceptionMeaning::kGradientMarkedTwice},
};

bool Contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// torch.compile writes "CACHE/ab/cab….py", and the job may put that cache anywhere.
bool IsCompilerOutput(std::string_view file) {
  constexpr size_t kHashLetters = 52;
  const std::string_view name = BaseName(file);
  return name.size() == kHashLetters + 3 && name.ends_with(".py") &&
         BaseName(file.substr(0, file.size() - name.size() - 1)) == name.substr(1, 2);
}

Origin PythonOrigin(std::string_view file) {
  if (file.starts_with("<")) {
    const auto begins = [&](std::string_view name) { return file.starts_with(name); };
    return std::ranges::any_of(kTypedByUser, begins) ? Origin::kFramework : Origin::kRuntime;
  }
  if (IsCompilerOutput(file)) return Origin::kRuntime;
  for (const PathRule& rule : kPythonPaths) {
    if (Contains(file, rule.part)) return rule.origin;
  }
  return Origin::kUser;
}

Origin NativeOrigin(const Frame& frame) {
  const auto begins = [&](std::string_view name) {
    return BaseName(frame.module).starts_with(name);
  };
  if (std::ranges::any_of(kRuntimeLibraries, begins) || frame.file.starts_with("/usr/include/") ||
      frame.function == "_start") {
    return Origin::kRuntime;
  }
  return frame.file.empty() ? Origin::kFramework : Origin::kUser;
}

}  // namespace

Origin OriginOf(const Frame& frame) {
  return frame.module.empty() ? PythonOrigin(frame.file) : NativeOrigin(frame);
}

bool IsInterpreter(const Frame& native) {
  return native.function.starts_with("Py") || native.function.starts_with("_Py");
}

bool IsSetting(const Label& key, const Site& site) {
  return IsFrameworks(key, site) && key.text &&
         std::ranges::count(kReductionNames, key.text->Reveal()) > 0;
}

bool CountsEpochs(const Label& counter) {
  const std::string& name = counter.name.Reveal();
  return name == "e" || name == "ep" || (Contains(name, "epoch") && !Contains(name, "step"));
}

const Frame* ThreadEntryOf(const Site& site) {
  bool is_started = false;
  for (auto outer = site.frames.rbegin(); outer != site.frames.rend(); ++outer) {
    const Frame& frame = **outer;
    if (!frame.module.empty()) continue;
    const auto is_in = [&](std::string_view file) { return frame.file.ends_with(file); };
    if (frame.origin != Origin::kRuntime || std::ranges::none_of(kThreadStarters, is_in))
      return is_started ? &frame : nullptr;
    is_started = true;
  }
  return nullptr;
}

bool ReducesExistingGradients(const Site& site) {
  return std::ranges::any_of(site.frames, [](const Interned<Frame>& frame) {
    return frame->function == "foreach_reduce" && frame->file.ends_with("/_fsdp_collectives.py");
  });
}

std::string LabelOfGroup(std::string_view description) {
  constexpr std::string_view kMesh = "mesh_";
  constexpr std::string_view kMadeUp[] = {"undefined", "default_pg", "mesh_default", "mesh_dim_"};
  if (std::ranges::any_of(kMadeUp, [&](auto start) { return description.starts_with(start); }))
    return "";
  return std::string(description.substr(description.starts_with(kMesh) ? kMesh.size() : 0));
}

ExceptionMeaning MeaningOf(std::string_view type, const Secret& message) {
  for (const ExceptionRule& rule : kExceptions) {
    if (Contains(type, rule.in_type) && Contains(message.Reveal(), rule.in_message))
      return rule.meaning;
  }
  return ExceptionMeaning::kOwnError;
}

}  // namespace lockstep
