#include "viewer/console/trace_folder.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <vector>

#include "proto/format.h"

namespace lockstep::console {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone), end; !gone && entry != end;
       entry.increment(gone)) {
    entries.push_back(entry->path());
  }
  return entries;
}

// The name that `lockstep run` gave it outlasts copying, which a file's time does not.
std::time_t StartOf(const fs::path& folder) {
  std::tm named{.tm_isdst = -1};
  if (strptime(folder.filename().c_str(), "%Y%m%d-%H%M%S-", &named) != nullptr)
    return std::mktime(&named);
  struct stat status {};
  stat(folder.c_str(), &status);
  return status.st_mtime;
}

std::string ReadAddress(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_regular_file(fs::symlink_status(folder / "address", absent))) return "";
  std::array<char, 256> line{};
  std::ifstream(folder / "address").getline(line.data(), line.size());
  const std::string address = line.data();
  return address.substr(0, address.find('\r'));
}

// A collector keeps findings.jsonl open. Names are compared, so a link to another file is no proof.
bool IsBeingWritten(const fs::path& folder) {
  std::error_code gone;
  const fs::path log = fs::canonical(folder, gone) / "findings.jsonl";
  for (const fs::path& process : EntriesOf("/proc")) {
    for (const fs::path& descriptor : EntriesOf(process / "fd")) {
      if (fs::read_symlink(descriptor, gone) != log) continue;
      const fs::perms mode = fs::symlink_status(descriptor, gone).permissions();
      if (!gone && (mode & fs::perms::owner_write) != fs::perms::none) return true;
    }
  }
  return false;
}

template <typename Address>
bool CanBind(const Address& address, int family) {
  const int probe = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool bound = bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  close(probe);
  return bound;
}

// A name is never looked up: a collector writes its address in numbers.
bool IsOurs(const std::string& host) {
  sockaddr_in v4{.sin_family = AF_INET};
  if (inet_pton(AF_INET, host.c_str(), &v4.sin_addr) == 1) return CanBind(v4, AF_INET);
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  return host.starts_with('[') &&
         inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6.sin6_addr) == 1 &&
         CanBind(v6, AF_INET6);
}

// It may be pasted into a shell.
bool IsPlainTcp(const std::string& address) {
  return address.starts_with("tcp://") && std::ranges::count(address, ':') >= 2 &&
         std::ranges::all_of(address.substr(6), [](unsigned char letter) {
           return (letter < 0x80 && std::isalnum(letter) != 0) ||
                  std::string_view(".:-[]").find(static_cast<char>(letter)) != std::string::npos;
         });
}

}  // namespace

fs::path NewestTraceFolder() {
  std::vector<fs::path> folders = EntriesOf("lockstep-traces");
  std::erase_if(folders, [](const fs::path& path) {
    return !fs::is_directory(path) || path.filename().string().starts_with('.');
  });
  if (folders.empty()) {
    throw InputError(
        "no trace in ./lockstep-traces; go to the folder where `lockstep run` was started, or "
        "give a trace folder or an address such as tcp://HOST:7400");
  }
  return std::ranges::max(folders, {},
                          [](const fs::path& path) { return std::pair(StartOf(path), path); });
}

Lead FindCollector(const fs::path& folder) {
  const std::string address = ReadAddress(folder);
  if (address.starts_with("ipc://") && IsBeingWritten(folder)) return {address};
  if (!IsPlainTcp(address)) return {};
  const size_t colon = address.rfind(':');
  const std::string host = address.substr(6, colon - 6);
  const std::string port = address.substr(colon);
  const bool is_any = host == "0.0.0.0" || host == "[::]";
  const bool is_ours = IsOurs(host);
  if (is_ours && IsBeingWritten(folder))
    return {is_any ? (host == "[::]" ? "tcp://[::1]" : "tcp://127.0.0.1") + port : address};
  if (is_ours && !is_any) return {};
  return {.hint = "if its collector still runs, type: lockstep watch " +
                  (is_any ? "tcp://HOST" + port : address)};
}

fs::file_time_type AddressWrittenAt(const fs::path& folder) {
  std::error_code absent;
  return fs::last_write_time(folder / "address", absent);
}

}  // namespace lockstep::console
