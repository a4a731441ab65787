#include "interpose/attach/modules.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <filesystem>
#include <memory>

#include "interpose/attach/procfs.h"

namespace lockstep::attach {
namespace {

// Counted from the start of the file's first segment.
std::vector<uintptr_t> SymbolOffsets(const std::string& path,
                                     std::span<const std::string_view> names, uint32_t table) {
  std::vector<uintptr_t> offsets(names.size());
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return offsets;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return offsets;
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ_MMAP, nullptr), elf_end);
  elf_cntl(elf.get(), ELF_C_FDDONE);
  close(file);

  GElf_Phdr first{};
  for (int i = 0; first.p_type != PT_LOAD; ++i) {
    if (gelf_getphdr(elf.get(), i, &first) == nullptr) return offsets;
  }
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || header->sh_type != table) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    const auto* symbols = static_cast<const Elf64_Sym*>(data->d_buf);
    for (const Elf64_Sym& symbol : std::span(symbols, data->d_size / sizeof *symbols)) {
      if (symbol.st_shndx == SHN_UNDEF ||
          (table == SHT_SYMTAB && ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)) {
        continue;
      }
      const char* name = elf_strptr(elf.get(), header->sh_link, symbol.st_name);
      const auto found = std::ranges::find(names, std::string_view(name == nullptr ? "" : name));
      if (found != names.end())
        offsets[found - names.begin()] = symbol.st_value - (first.p_vaddr - first.p_offset);
    }
  }
  return offsets;
}

}  // namespace

Modules::Modules(pid_t pid)
    : pid_(pid), root_(SharesNamespace(pid, "mnt") ? "" : FolderOf(pid) + "/root") {
  std::error_code error;
  const std::string link = FolderOf(pid) + "/exe";
  const std::string program = std::filesystem::read_symlink(link, error);
  const std::string maps = ReadWhole(FolderOf(pid) + "/maps");
  for (const std::string_view line : Split(maps, '\n')) {
    const size_t slash = line.find('/');
    uintptr_t start = 0;
    uint64_t offset = 0;
    if (slash == line.npos ||
        std::sscanf(std::string(line.substr(0, slash)).c_str(), "%" SCNxPTR "-%*x %*s %" SCNx64,
                    &start, &offset) != 2 ||
        offset != 0) {
      continue;
    }
    const std::string path(line.substr(slash));
    // The link works even if the program's file has been replaced since.
    modules_.push_back(path == program
                           ? Module{link, "", start}
                           : Module{root_ + path, path.substr(path.rfind('/') + 1), start});
  }
}

std::string Modules::Maps() const {
  const std::string maps = ReadWhole(FolderOf(pid_) + "/maps");
  std::string ours;
  for (const std::string_view line : Split(maps, '\n')) {
    const size_t slash = std::min(line.find('/'), line.size());
    ours.append(line.substr(0, slash)).append(slash < line.size() ? root_ : "");
    ours.append(line.substr(slash)) += '\n';
  }
  return ours;
}

const Modules::Module* Modules::Find(std::string_view module) const {
  const auto found = std::ranges::find_if(modules_, [&](const Module& each) {
    return module.empty() ? each.name.empty() : each.name.starts_with(module);
  });
  return found == modules_.end() ? nullptr : &*found;
}

std::vector<uintptr_t> Modules::Resolve(std::string_view name,
                                        std::span<const std::string_view> names,
                                        uint32_t table) const {
  const Module* module = Find(name);
  if (module == nullptr) return std::vector<uintptr_t>(names.size());
  std::vector<uintptr_t> addresses = SymbolOffsets(module->path, names, table);
  for (uintptr_t& address : addresses) address += address == 0 ? 0 : module->start;
  return addresses;
}

std::vector<uintptr_t> Modules::Exported(std::string_view module,
                                         std::span<const std::string_view> names) const {
  return Resolve(module, names, SHT_DYNSYM);
}

std::vector<uintptr_t> Modules::Hidden(std::string_view module,
                                       std::span<const std::string_view> names) const {
  return Resolve(module, names, SHT_SYMTAB);
}

}  // namespace lockstep::attach
