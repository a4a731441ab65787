#include "viewer/doctor/native_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

namespace lockstep::doctor {
namespace {

bool FileHolds(const std::string& path, std::string_view text) {
  constexpr size_t kChunkBytes = size_t{1} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string chunk(kChunkBytes, '\0');
  while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    if (std::string_view(chunk.data(), file.gcount()).find(text) != text.npos) return true;
    file.seekg(-std::ssize(text), std::ios::cur);  // The text may lie across two chunks.
  }
  return false;
}

// A variable that NCCL reads. Unlike its symbols, the name survives stripping.
bool HoldsNccl(const std::string& path) { return FileHolds(path, "NCCL_SOCKET_NTHREADS"); }

// From the loader's line "libnccl.so.2 => /lib/libnccl.so.2 (0x7f00)".
std::optional<std::string> LinkedNccl(const Ran& ldd) {
  for (const std::string& line : ldd.output) {
    if (line.find("libnccl.so") == line.npos) continue;
    const size_t arrow = line.find("=> ");
    const size_t start = arrow == line.npos ? line.find_first_not_of('\t') : arrow + 3;
    return line.substr(start, line.rfind(" (0x") - start);
  }
  return std::nullopt;
}

}  // namespace

bool UsesNccl(const std::string& path) {
  std::string magic(4, '\0');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  return magic == "\177ELF" && (FileHolds(path, "ncclCommInit") || HoldsNccl(path));
}

void CheckNative(const Target& target, const Runner& runner, Checkup& checkup) {
  checkup.parts.push_back({"Program", "compiled", target.program});
  // One that names the shared library only sets the variable.
  if (HoldsNccl(target.program) && !FileHolds(target.program, "libnccl.so")) {
    checkup.parts.push_back({"NCCL", "static"});
    return checkup.AddProblem("This program links NCCL statically, so nothing is recorded.",
                              "Link it with -lnccl in place of -lnccl_static.");
  }
  std::vector<std::string> command = target.wrappers;
  command.insert(command.end(), {"ldd", target.program});
  const Ran ldd = runner.Run(command);
  if (ldd.status != 0) {
    return checkup.AddProblem("The program's libraries could not be listed.",
                              "Give the doctor a command whose wrappers can run `ldd`.",
                              LastLines(ldd));
  }
  const std::optional<std::string> nccl = LinkedNccl(ldd);
  if (nccl == "not found") {
    checkup.parts.push_back({"NCCL", "missing"});
    return checkup.AddProblem("The loader does not find libnccl, so the program cannot start.",
                              "Add NCCL's folder to LD_LIBRARY_PATH.");
  }
  checkup.parts.push_back({"NCCL", "shared", nccl.value_or("opened at run time")});
  if (!FileHolds(target.program, ".debug_line")) {
    checkup.AddProblem("This program has no debug information, so a report gives no line.",
                       "Compile it with -g, and do not strip it.");
  }
  checkup.AddNote("There is no self-test for a compiled program, and it was not run.");
}

}  // namespace lockstep::doctor
