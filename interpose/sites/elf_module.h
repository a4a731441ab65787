#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/sites/symbolizer.h"

namespace lockstep {

// One executable or library, mapped read-only, so that even a huge one costs little private memory.
// Addresses are the file's own, as linked. A file that cannot be read knows nothing.
class ElfModule {
 public:
  struct Symbol {
    const char* name;
    uint64_t address;
  };

  explicit ElfModule(const std::string& path);
  ~ElfModule();
  ElfModule(const ElfModule&) = delete;
  ElfModule& operator=(const ElfModule&) = delete;

  std::optional<uint64_t> AddressOfOffset(uint64_t file_offset) const;
  // Empty unless the file holds them all.
  std::string_view BytesAt(uint64_t address, size_t size) const;
  std::optional<Symbol> FunctionAt(uint64_t address, bool exported_only) const;

  // The functions at `address`, inlined ones first, with mangled names. Empty without debug
  // information, or with more of it than can be read cheaply.
  std::vector<NativeFrame> DebugFrames(uint64_t address);

  // Null if there is none.
  Dwarf_CFI* CallFrameInformation();

 private:
  bool HasAffordableDebugInformation() const;

  Elf* elf_ = nullptr;
  std::optional<Dwarf*> dwarf_;
  std::optional<Dwarf_CFI*> call_frames_;
};

}  // namespace lockstep
