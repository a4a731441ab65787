#include "collector/model/site.h"

#include <algorithm>
#include <initializer_list>

#include "collector/model/units.h"

namespace lockstep {
namespace {

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != text.npos; });
}

// torch.compile writes "CACHE/ab/cab….py", and the job may put that cache anywhere.
bool IsCompilerOutput(std::string_view file) {
  constexpr size_t kHashLetters = 52;
  const std::string_view name = BaseName(file);
  return name.size() == kHashLetters + 3 && name.ends_with(".py") &&
         BaseName(file.substr(0, file.size() - name.size() - 1)) == name.substr(1, 2);
}

Frame::Origin PythonOrigin(std::string_view file) {
  if (file.starts_with("<")) {
    const bool typed_by_user = ContainsAny(file, {"<string>", "<stdin>", "<ipython", "<python-in"});
    return typed_by_user ? Frame::Origin::kFramework : Frame::Origin::kRuntime;
  }
  if (IsCompilerOutput(file)) return Frame::Origin::kRuntime;
  // The folders of a PyTorch source checkout are listed, since a user's may be named "torch" too.
  if (ContainsAny(file, {"-packages/torch/", "-packages/typing_extensions.py", "/torchinductor_",
                         "/torch/distributed/", "/torch/nn/", "/torch/autograd/", "/torch/_",
                         "/torch/utils/", "/torch/multiprocessing/", "/torch/optim/"})) {
    return Frame::Origin::kRuntime;
  }
  if (ContainsAny(file, {"/site-packages/", "/dist-packages/"})) return Frame::Origin::kFramework;
  if (ContainsAny(file, {"/lib/python3", "/lib64/python3"})) return Frame::Origin::kRuntime;
  return Frame::Origin::kUser;
}

Frame::Origin NativeOrigin(const Frame& frame) {
  const std::string_view library = BaseName(frame.module);
  for (const std::string_view runtime :
       {"libc.", "libc-", "libpthread", "libstdc++", "libgomp", "libffi", "ld-linux", "libnccl",
        "libasan", "libtsan", "libcuda", "libtorch", "libc10", "liblockstep", "libpython", "python",
        "_ctypes", "["}) {
    if (library.starts_with(runtime)) return Frame::Origin::kRuntime;
  }
  if (frame.file.starts_with("/usr/include/") || frame.function == "_start") {
    return Frame::Origin::kRuntime;
  }
  return frame.file.empty() ? Frame::Origin::kFramework : Frame::Origin::kUser;
}

}  // namespace

bool IsFrameworks(const Label& label, const Site& site) {
  return label.frame < site.frames.size() &&
         site.frames[label.frame]->origin > site.cited()->origin;
}

bool IsSetting(const Label& key, const Site& site) {
  constexpr std::string_view kReductions[] = {"sum", "mean", "avg", "product", "min", "max"};
  return IsFrameworks(key, site) && std::ranges::count(kReductions, key.text.value_or("")) > 0;
}

Frame::Origin OriginOf(const Frame& frame) {
  return frame.module.empty() ? PythonOrigin(frame.file) : NativeOrigin(frame);
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Site::Site(std::vector<Interned<Frame>> stack) : frames(std::move(stack)) {
  // Below Python, native frames differ with the interpreter's warm-up and say nothing of the job.
  const auto python_frames =
      std::ranges::count_if(frames, [](const auto& frame) { return frame->module.empty(); });
  const uint32_t considered = python_frames > 0 ? python_frames : frames.size();
  for (uint32_t i = 0; i < considered; ++i) {
    if (frames[i]->origin != Frame::Origin::kRuntime) own.push_back(i);
  }
  if (own.empty()) {
    for (uint32_t i = 0; i < considered; ++i) own.push_back(i);
  }
  if (own.empty()) return;
  cited_index = *std::ranges::min_element(own, {}, [&](uint32_t i) { return frames[i]->origin; });
  for (const uint32_t i : own) {
    place = Mix(Mix(Mix(place, BaseName(frames[i]->file)), frames[i]->function), frames[i]->line);
  }
}

}  // namespace lockstep
