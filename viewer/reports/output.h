#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>
#include <vector>

namespace lockstep {

// A file, or else standard output. The file is opened by the first write, so that unusable input
// leaves an earlier report as it was. Throws InputError on failure.
class Output {
 public:
  Output(std::optional<std::filesystem::path> path,
         const std::vector<std::filesystem::path>& inputs);

  bool IsTerminal() const;
  void Write(std::string_view bytes);

 private:
  const std::optional<std::filesystem::path> path_;
  std::ofstream file_;
};

}  // namespace lockstep
