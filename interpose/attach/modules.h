#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::attach {

// The executable and the libraries that another process has loaded.
class Modules {
 public:
  explicit Modules(pid_t pid);

  // What makes one of the process's paths ours. Empty unless it runs in a container.
  const std::string& root() const { return root_; }
  // The text of its `maps`, with our paths.
  std::string Maps() const;
  // Each of these takes the start of a file's name, or "" for the executable.
  bool Has(std::string_view module) const { return Find(module) != nullptr; }
  // The addresses of its variables or functions, with 0 for those that it does not define.
  std::vector<uintptr_t> Exported(std::string_view module,
                                  std::span<const std::string_view> names) const;
  // The same for variables that only an unstripped file names.
  std::vector<uintptr_t> Hidden(std::string_view module,
                                std::span<const std::string_view> names) const;

 private:
  struct Module {
    std::string path;  // Ours.
    std::string name;
    uintptr_t start = 0;
  };

  const Module* Find(std::string_view module) const;
  std::vector<uintptr_t> Resolve(std::string_view module, std::span<const std::string_view> names,
                                 uint32_t table) const;

  const pid_t pid_;
  const std::string root_;
  std::vector<Module> modules_;
};

}  // namespace lockstep::attach
