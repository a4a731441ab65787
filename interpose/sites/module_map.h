#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/sites/elf_module.h"

namespace lockstep {

// Which file lies at each of a process's code addresses.
class ModuleMap {
 public:
  struct Mapping {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t offset = 0;
    std::string path;  // Empty for generated code.
  };

  struct Mapped {
    ElfModule* module;
    uint64_t address;  // The module's own.
  };

  // Reads the text of /proc/PID/maps. Returns false, changing nothing, if no code is mapped.
  bool Load(std::string_view maps);

  const Mapping* MappingAt(uint64_t address) const;
  // Opens the module if need be. The place is valid until CloseFiles.
  std::optional<Mapped> Locate(uint64_t address);
  // Gives back the memory that libdw has gathered.
  void CloseFiles() { open_.clear(); }

 private:
  std::vector<Mapping> mappings_;
  std::map<std::string, ElfModule> open_;
};

}  // namespace lockstep
