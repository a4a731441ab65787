#include "interpose/sites/elf_module.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>

#include "interpose/sites/debug_frames.h"

namespace lockstep {
namespace {

constexpr uint64_t kMaxDebugBytes = 256 << 20;
constexpr uint64_t kMaxCompressedDebugBytes = 2 << 20;  // These are inflated into private memory.

std::span<const Elf64_Phdr> Segments(Elf* elf) {
  size_t count = 0;
  const Elf64_Phdr* first = elf64_getphdr(elf);
  if (first == nullptr || elf_getphdrnum(elf, &count) != 0) return {};
  return {first, count};
}

}  // namespace

ElfModule::ElfModule(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  elf_version(EV_CURRENT);
  elf_ = elf_begin(file, ELF_C_READ_MMAP, nullptr);
  elf_cntl(elf_, ELF_C_FDDONE);
  close(file);
}

ElfModule::~ElfModule() {
  dwarf_cfi_end(call_frames_.value_or(nullptr));
  dwarf_end(dwarf_.value_or(nullptr));
  elf_end(elf_);
}

std::optional<uint64_t> ElfModule::AddressOfOffset(uint64_t file_offset) const {
  for (const Elf64_Phdr& segment : Segments(elf_)) {
    if (segment.p_type == PT_LOAD && file_offset - segment.p_offset < segment.p_filesz) {
      return segment.p_vaddr + (file_offset - segment.p_offset);
    }
  }
  return std::nullopt;
}

std::string_view ElfModule::BytesAt(uint64_t address, size_t size) const {
  for (const Elf64_Phdr& segment : Segments(elf_)) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    size_t file_size = 0;
    const char* file = elf_rawfile(elf_, &file_size);
    const uint64_t offset = segment.p_offset + (address - segment.p_vaddr);
    if (file != nullptr && offset < file_size && size <= file_size - offset) {
      return {file + offset, size};
    }
  }
  return {};
}

// A scan of the mapped table: an index would cost megabytes for a handful of lookups.
std::optional<ElfModule::Symbol> ElfModule::FunctionAt(uint64_t address, bool exported_only) const {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr) continue;
    if (header->sh_type != SHT_DYNSYM && (exported_only || header->sh_type != SHT_SYMTAB)) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    const auto* first = static_cast<const Elf64_Sym*>(data->d_buf);
    for (const Elf64_Sym& symbol : std::span(first, data->d_size / sizeof *first)) {
      if (address - symbol.st_value < symbol.st_size && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        const char* name = elf_strptr(elf_, header->sh_link, symbol.st_name);
        if (name != nullptr) return Symbol{name, symbol.st_value};
      }
    }
  }
  return std::nullopt;
}

bool ElfModule::HasAffordableDebugInformation() const {
  size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return false;
  uint64_t mapped = 0;
  uint64_t inflated = 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    const char* name = header == nullptr ? nullptr : elf_strptr(elf_, names, header->sh_name);
    if (name == nullptr || !std::string_view(name).starts_with(".debug_")) continue;
    mapped += header->sh_size;
    if ((header->sh_flags & SHF_COMPRESSED) == 0) continue;
    const Elf64_Chdr* compression = elf64_getchdr(section);
    if (compression != nullptr) inflated += compression->ch_size;
  }
  return mapped > 0 && mapped <= kMaxDebugBytes && inflated <= kMaxCompressedDebugBytes;
}

std::vector<NativeFrame> ElfModule::DebugFrames(uint64_t address) {
  if (!dwarf_) {
    dwarf_ =
        HasAffordableDebugInformation() ? dwarf_begin_elf(elf_, DWARF_C_READ, nullptr) : nullptr;
  }
  return *dwarf_ == nullptr ? std::vector<NativeFrame>() : FindDebugFrames(*dwarf_, address);
}

Dwarf_CFI* ElfModule::CallFrameInformation() {
  if (!call_frames_) call_frames_ = elf_ == nullptr ? nullptr : dwarf_getcfi_elf(elf_);
  return *call_frames_;
}

}  // namespace lockstep
