#include "interpose/sites/module_map.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace lockstep {

bool ModuleMap::Load(std::string_view maps) {
  std::vector<Mapping> mappings;
  while (!maps.empty()) {
    const std::string line(maps.substr(0, maps.find('\n')));
    maps.remove_prefix(std::min(line.size() + 1, maps.size()));
    Mapping mapping;
    char access[5] = {};
    int path_start = line.size();
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n",
                    &mapping.start, &mapping.end, access, &mapping.offset, &path_start) == 4 &&
        access[2] == 'x') {
      mapping.path = line.substr(path_start);
      mappings.push_back(std::move(mapping));
    }
  }
  if (mappings.empty()) return false;
  mappings_ = std::move(mappings);
  return true;
}

const ModuleMap::Mapping* ModuleMap::MappingAt(uint64_t address) const {
  const auto found = std::find_if(mappings_.begin(), mappings_.end(), [&](const Mapping& mapping) {
    return address >= mapping.start && address < mapping.end;
  });
  return found == mappings_.end() ? nullptr : &*found;
}

std::optional<ModuleMap::Mapped> ModuleMap::Locate(uint64_t address) {
  const Mapping* mapping = MappingAt(address);
  if (mapping == nullptr || !mapping->path.starts_with('/')) return std::nullopt;
  // The kernel marks a replaced file's path "(deleted)", so its successor is not opened.
  ElfModule& module = open_.try_emplace(mapping->path, mapping->path).first->second;
  const auto own = module.AddressOfOffset(address - mapping->start + mapping->offset);
  return own ? std::optional(Mapped{&module, *own}) : std::nullopt;
}

}  // namespace lockstep
