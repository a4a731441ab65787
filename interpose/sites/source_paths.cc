#include "interpose/sites/source_paths.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A user's own folder may be called torch too, so the package is known by a file in it.
bool IsTorchFile(std::string_view file) {
  constexpr std::string_view kFolder = "/torch/";
  for (size_t at = file.find(kFolder); at != kNowhere; at = file.find(kFolder, at + 1)) {
    if (Exists(std::string(file.substr(0, at)) + "/torch/torch_version.py")) return true;
  }
  return false;
}

bool IsStandardFile(std::string_view file, int minor) {
  if (file.starts_with("<frozen ")) return true;
  const std::string version = "/python3." + std::to_string(minor) + "/";
  const size_t at = file.rfind(version);
  if (at == kNowhere) return false;
  const std::string_view parent = file.substr(0, at);
  const std::string_view inside = file.substr(at + version.size());
  return (parent.ends_with("/lib") || parent.ends_with("/lib64")) &&
         !inside.starts_with("site-packages/") && !inside.starts_with("dist-packages/");
}

// Their loops and arguments would pass for the job's steps and keys.
bool IsTestRunnerFile(std::string_view file) {
  constexpr std::string_view kPackages[] = {"-packages/_pytest/", "-packages/pluggy/",
                                            "-packages/xdist/", "-packages/execnet/"};
  return std::ranges::any_of(kPackages, [&](auto name) { return file.find(name) != kNowhere; });
}

}  // namespace

std::string AbsoluteSourcePath(std::string file) {
  if (file.empty() || file.starts_with('/') || file.starts_with('<')) return file;
  while (file.starts_with("./")) file.erase(0, 2);
  std::string folder(PATH_MAX, '\0');
  if (getcwd(folder.data(), folder.size()) == nullptr) return file;
  const auto under = [&file](std::string_view parent) {
    return ValidUtf8(parent) + (parent.ends_with('/') ? "" : "/") + file;
  };
  std::string path = under(folder.c_str());
  // The job may have changed its folder since it loaded the file. PWD is where it began.
  const char* first_folder = std::getenv("PWD");
  if (!Exists(path) && first_folder != nullptr && first_folder[0] == '/' &&
      Exists(under(first_folder))) {
    return under(first_folder);
  }
  return path;
}

bool IsUserFile(std::string_view absolute_file, int minor) {
  return !IsStandardFile(absolute_file, minor) && !IsTorchFile(absolute_file) &&
         !IsTestRunnerFile(absolute_file);
}

bool IsFrameworkFile(std::string_view absolute_file) {
  // torch.compile writes "CACHE/ab/cab….py", with a hash of 52 letters for a name.
  constexpr size_t kGeneratedTail = std::string_view("/ab/.py").size() + 52;
  const std::string_view tail =
      absolute_file.substr(absolute_file.size() - std::min(absolute_file.size(), kGeneratedTail));
  const bool is_compiled = tail.size() == kGeneratedTail && tail[0] == '/' &&
                           tail.rfind('/') == 3 && tail.substr(1, 2) == tail.substr(5, 2);
  return is_compiled || absolute_file.starts_with('<') ||
         absolute_file.find("/site-packages/") != kNowhere ||
         absolute_file.find("/dist-packages/") != kNowhere;
}

}  // namespace lockstep
