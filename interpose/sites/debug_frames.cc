#include "interpose/sites/debug_frames.h"

#include <dwarf.h>

#include <filesystem>
#include <string>

namespace lockstep {
namespace {

constexpr int kMaxNesting = 256;

bool FindUnit(Dwarf* dwarf, uint64_t address, Dwarf_Die& unit) {
  if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return true;
  // Clang leaves out the index that the above needs.
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) > 0) return true;
  }
  return false;
}

// Appends the functions under `parent` that hold the address, innermost first. Every branch is
// searched, since a lambda's code may be described inside a function that does not cover it.
bool FindFunctions(Dwarf_Die& parent, uint64_t address, int depth, std::vector<Dwarf_Die>& found) {
  Dwarf_Die child;
  if (depth > kMaxNesting || dwarf_child(&parent, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    const bool inlined = tag == DW_TAG_inlined_subroutine;
    const bool holds = (inlined || tag == DW_TAG_subprogram) && dwarf_haspc(&child, address) > 0;
    if (inlined && !holds) continue;
    const bool inside = FindFunctions(child, address, depth + 1, found);
    if (holds) found.push_back(child);
    if (holds || inside) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

const char* TextOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

Dwarf_Word NumberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) == 0 ? number : 0;
}

std::string PathIn(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return {};
  const char* folder = TextOf(unit, DW_AT_comp_dir);
  return (std::filesystem::path(folder == nullptr ? "" : folder) / file).lexically_normal();
}

NativeFrame CallerOf(Dwarf_Die& inlined, Dwarf_Die& unit) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  const char* file = dwarf_filesrc(files, NumberOf(inlined, DW_AT_call_file), nullptr, nullptr);
  return {.file = PathIn(unit, file),
          .line = static_cast<uint32_t>(NumberOf(inlined, DW_AT_call_line))};
}

}  // namespace

std::vector<NativeFrame> FindDebugFrames(Dwarf* dwarf, uint64_t address) {
  Dwarf_Die unit;
  if (!FindUnit(dwarf, address, unit)) return {};
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
  std::vector<NativeFrame> frames{{.file = PathIn(unit, dwarf_linesrc(row, nullptr, nullptr)),
                                   .line = static_cast<uint32_t>(line)}};

  std::vector<Dwarf_Die> functions;
  FindFunctions(unit, address, 0, functions);
  for (Dwarf_Die& function : functions) {
    const char* name = TextOf(function, DW_AT_linkage_name);
    if (name == nullptr) name = TextOf(function, DW_AT_name);
    if (name != nullptr) frames.back().function = name;
    if (dwarf_tag(&function) != DW_TAG_inlined_subroutine) break;
    frames.push_back(CallerOf(function, unit));
  }
  return frames;
}

}  // namespace lockstep
