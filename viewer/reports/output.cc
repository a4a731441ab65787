#include "viewer/reports/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>

#include "proto/format.h"
#include "proto/trace_reader.h"

namespace lockstep {

Output::Output(std::optional<std::filesystem::path> path,
               const std::vector<std::filesystem::path>& inputs)
    : path_(std::move(path)) {
  if (!path_ || !std::filesystem::is_regular_file(*path_)) return;
  const auto is_output = [&](const std::filesystem::path& input) {
    return std::filesystem::exists(input) && std::filesystem::equivalent(input, *path_);
  };
  if (std::ranges::any_of(inputs, is_output) || TraceReader::Open(*path_)) {
    throw InputError(path_->string() + " is a trace, and would be lost; give -o another path");
  }
}

bool Output::IsTerminal() const { return !path_ && isatty(STDOUT_FILENO) != 0; }

void Output::Write(std::string_view bytes) {
  if (path_ && !file_.is_open()) file_.open(*path_, std::ios::binary);
  if (!((path_ ? file_ : std::cout) << bytes << std::flush)) {
    throw InputError("cannot write " + path_.value_or("the report").string() + ": " +
                     std::strerror(errno) + "; give -o a path that you may write to");
  }
}

}  // namespace lockstep
