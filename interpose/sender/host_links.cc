// Links that the job uses and that have gone down, or count errors.
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "interpose/sender/host_source.h"
#include "interpose/sender/kernel_files.h"
#include "proto/environment.h"

namespace lockstep {
namespace {

// As /proc/net/tcp writes an address.
std::string InTcpTable(const void* address, size_t bytes) {
  std::string text;
  for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, static_cast<const char*>(address) + at, sizeof word);
    char digits[9];
    std::snprintf(digits, sizeof digits, "%08X", word);
    text += digits;
  }
  return text;
}

// The local addresses of the rank's connections to other hosts.
std::set<std::string> AddressesInUse(pid_t rank) {
  constexpr std::string_view kMappedIpv4 = "0000000000000000FFFF0000";
  enum Column { kLocal = 1, kRemote = 2, kInode = 9 };
  const auto address_in = [&](const std::string& field) {
    const std::string address = field.substr(0, field.find(':'));
    return address.starts_with(kMappedIpv4) ? address.substr(kMappedIpv4.size()) : address;
  };
  std::set<std::string> files;
  std::error_code closed;
  for (const std::filesystem::path& fd : EntriesOf(ProcOf(rank) / "fd"))
    files.insert(std::filesystem::read_symlink(fd, closed));
  std::set<std::string> addresses;
  for (const char* table : {"net/tcp", "net/tcp6"}) {
    for (const std::string& line : SplitAt(KernelText(ProcOf(rank) / table), '\n')) {
      const std::vector<std::string> row = SplitAt(line, ' ');
      if (row.size() > kInode && files.contains("socket:[" + row[kInode] + "]") &&
          !row[kRemote].ends_with(":0000") && address_in(row[kLocal]) != address_in(row[kRemote]))
        addresses.insert(address_in(row[kLocal]));
    }
  }
  return addresses;
}

std::string SayRise(const std::string& counter, uint64_t from, uint64_t to) {
  return counter + " rose from " + std::to_string(from) + " to " + std::to_string(to);
}

class EthernetLinks {
 public:
  explicit EthernetLinks(pid_t rank) : rank_(rank) {}

  HostReading operator()(const Occasion& occasion) {
    if (!Update()) return {.unread_because = std::strerror(errno)};
    HostReading reading;
    std::optional<std::set<std::string>> in_use;
    for (auto& [name, link] : links_) {
      const bool is_down = link.was_up && (link.flags & IFF_RUNNING) == 0;
      const uint64_t errors_before =
          std::exchange(link.errors_before, link.errors).value_or(link.errors);
      if (!is_down && link.errors <= errors_before) continue;
      // The tables are slow to read, so only a link that shows something is looked up in them.
      if (!link.is_used && (occasion.is_quiet || occasion.is_blamed)) {
        if (!in_use) in_use = AddressesInUse(rank_);
        link.is_used = std::ranges::any_of(
            link.addresses, [&](const std::string& address) { return in_use->contains(address); });
      }
      if (!link.is_used) continue;
      if (is_down) {
        reading.signs.push_back(
            {HostSymptom::LINK_DOWN,
             name + ((link.flags & IFF_UP) != 0 ? " has lost its carrier" : " has been taken down"),
             name});
      } else {
        reading.signs.push_back({HostSymptom::LINK_ERRORS,
                                 SayRise(name + "'s count of errors", errors_before, link.errors),
                                 name});
      }
    }
    std::erase_if(
        links_, [](const auto& entry) { return entry.second.flags == 0 && !entry.second.is_used; });
    return reading;
  }

 private:
  struct Link {
    unsigned flags = 0;
    bool was_up = false;
    bool is_used = false;
    uint64_t errors = 0;
    std::optional<uint64_t> errors_before;
    std::set<std::string> addresses;  // A link that goes down may lose them.
  };

  bool Update() {
    ifaddrs* all = nullptr;
    if (getifaddrs(&all) != 0) return false;
    for (auto& [name, link] : links_) link.flags = 0;
    for (const ifaddrs* entry = all; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_LOOPBACK) != 0) continue;
      Link& link = links_[entry->ifa_name];
      link.flags = entry->ifa_flags;
      link.was_up |= (link.flags & IFF_RUNNING) != 0;
      if (entry->ifa_addr->sa_family == AF_INET) {
        link.addresses.insert(InTcpTable(
            &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr, sizeof(in_addr)));
      } else if (entry->ifa_addr->sa_family == AF_INET6) {
        link.addresses.insert(InTcpTable(
            &reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr, sizeof(in6_addr)));
      } else if (const auto* counters = static_cast<const rtnl_link_stats*>(entry->ifa_data)) {
        link.errors = uint64_t{counters->rx_errors} + counters->tx_errors;
      }
    }
    freeifaddrs(all);
    return true;
  }

  pid_t rank_;
  std::map<std::string, Link> links_;
};

// The files are those of the kernel's Documentation/ABI/stable/sysfs-class-infiniband.
class InfinibandPorts {
 public:
  HostReading operator()(const Occasion& /*occasion*/) {
    const std::vector<std::filesystem::path> devices = EntriesOf(folder_);
    if (devices.empty()) return {.unread_because = "no device"};
    HostReading reading;
    for (const std::filesystem::path& device : devices) {
      for (const std::filesystem::path& port : EntriesOf(device / "ports"))
        LookAt(port, device.filename().string() + " port " + port.filename().string(), reading);
    }
    return reading;
  }

 private:
  struct Port {
    bool was_active = false;
    bool is_used = false;
    std::map<std::string, uint64_t> counters;
  };

  void LookAt(const std::filesystem::path& folder, const std::string& name, HostReading& reading) {
    Port& port = ports_[name];
    const auto rise = [&](const std::string& counter) -> std::string {
      const std::optional<uint64_t> value = NumberAfter(KernelText(folder / "counters" / counter));
      if (!value) return "";
      const uint64_t before =
          std::exchange(port.counters.try_emplace(counter, *value).first->second, *value);
      return *value > before ? SayRise(counter + " of " + name, before, *value) : "";
    };
    const std::string state = KernelText(folder / "state");
    const bool is_active = state.find("ACTIVE") != state.npos;
    port.was_active |= is_active;
    port.is_used = port.is_used || !rise("port_xmit_data").empty();
    const auto add = [&](HostSymptom::Type type, const std::string& text,
                         const std::string& subject) {
      if (port.is_used && !text.empty()) reading.signs.push_back({type, text, subject});
    };
    if (port.was_active && !is_active && !state.empty())
      add(HostSymptom::LINK_DOWN, "the state of " + name + " is " + state, name);
    add(HostSymptom::LINK_DOWN, rise("link_downed"), "");
    for (const char* counter : {"symbol_error", "port_rcv_errors", "link_error_recovery"})
      add(HostSymptom::LINK_ERRORS, rise(counter), name + counter);
  }

  std::filesystem::path folder_ =
      std::filesystem::path(Variable("LOCKSTEP_SYSFS").empty() ? "/sys"
                                                               : Variable("LOCKSTEP_SYSFS")) /
      "class/infiniband";
  std::map<std::string, Port> ports_;
};

}  // namespace

HostSource EthernetSource(pid_t rank) { return EthernetLinks(rank); }

HostSource InfinibandSource() { return InfinibandPorts(); }

}  // namespace lockstep
