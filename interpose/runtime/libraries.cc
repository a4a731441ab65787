#include "interpose/runtime/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <vector>

#include "interpose/sites/real_dlsym.h"

// The linker's names for the bounds of this library's code.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], __etext[];

namespace lockstep {
namespace {

std::vector<std::string> LoadedLibraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        if (info->dlpi_name[0] == '\0') return 0;
        static_cast<std::vector<std::string>*>(result)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

void* OpenIfLoaded(const char* path) {
  void* library = dlopen(path, RTLD_NOLOAD | RTLD_LAZY);
  if (library == nullptr) dlerror();  // The job must not find our failures there.
  return library;
}

const link_map* ObjectAt(const void* address) {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return object;
}

// Such a preload's hook calls ours, so forwarding to it would never end.
bool IsAheadOfShim(const void* address) {
  const link_map* const object = ObjectAt(address);
  for (const link_map* ahead = ObjectAt(__ehdr_start); ahead != nullptr; ahead = ahead->l_prev) {
    if (ahead == object) return true;
  }
  return false;
}

// A library that has the symbol stays open, so that the address stays good.
void* FindInLoaded(const char* path, const char* symbol) {
  void* library = OpenIfLoaded(path);
  if (library == nullptr) return nullptr;
  void* address = FindIn(library, symbol);
  if (address != nullptr && !IsAheadOfShim(address)) return address;
  dlclose(library);
  return nullptr;
}

}  // namespace

std::string LoadedLibraryPath(std::string_view name) {
  for (std::string& path : LoadedLibraries()) {
    if (std::string_view(path).substr(path.rfind('/') + 1).starts_with(name)) return path;
  }
  return "";
}

void* LibraryAt(const void* address) {
  const link_map* object = ObjectAt(address);
  return object != nullptr && object->l_name[0] != '\0' ? OpenIfLoaded(object->l_name) : nullptr;
}

bool IsInShim(const void* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  return reinterpret_cast<uintptr_t>(__ehdr_start) <= at &&
         at < reinterpret_cast<uintptr_t>(__etext);
}

void* FindIn(void* library, const char* symbol) {
  void* address = RealDlsym(library, symbol);
  if (address == nullptr) dlerror();
  return IsInShim(address) ? nullptr : address;
}

void* FindOriginal(const char* symbol, const char* likely_in) {
  if (void* address = FindIn(RTLD_NEXT, symbol)) return address;
  if (void* address = FindInLoaded(likely_in, symbol)) return address;
  for (const std::string& path : LoadedLibraries()) {
    if (void* address = FindInLoaded(path.c_str(), symbol)) return address;
  }
  return nullptr;
}

bool IsInCuda(const void* address) {
  const link_map* object = ObjectAt(address);
  return object != nullptr && std::string_view(basename(object->l_name)).starts_with("libcuda");
}

void* FindCudaFunction(const char* symbol, const void* caller) {
  void* next = FindIn(RTLD_NEXT, symbol);
  if (next != nullptr && !IsInCuda(next)) return next;  // Another preload keeps its turn.
  void* found = nullptr;
  if (void* library = LibraryAt(caller)) {
    found = FindIn(library, symbol);
    dlclose(library);
  }
  if (found == nullptr || IsAheadOfShim(found)) found = FindOriginal(symbol, "libcuda.so.1");
  if (found != nullptr) LibraryAt(found);  // So that the address stays good.
  return found;
}

}  // namespace lockstep
