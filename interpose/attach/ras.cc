#include "interpose/attach/ras.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

namespace lockstep::attach {
namespace {

constexpr uint32_t kDefaultRasPort = 28028;
constexpr std::chrono::milliseconds kRasPatience{1200};
constexpr size_t kMaxRasBytes = 64 << 20;
constexpr std::string_view kRasRequest = "TIMEOUT 1\nSET FORMAT json\nVERBOSE STATUS\n";

uint32_t ParseHex(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.begin(), text.end(), number, 16);
  return number;
}

uint32_t RasPort(const Variables& variables) {
  const auto address = variables.find("NCCL_RAS_ADDR");
  if (address == variables.end()) return kDefaultRasPort;
  return ParseNumber(address->second.substr(address->second.rfind(':') + 1)).value_or(0);
}

std::set<std::string> OpenFilesOf(const std::vector<pid_t>& pids) {
  namespace fs = std::filesystem;
  std::set<std::string> files;
  for (const pid_t pid : pids) {
    std::error_code error;
    std::error_code closed;
    for (fs::directory_iterator entry(FolderOf(pid) + "/fd", error);
         !error && entry != fs::directory_iterator(); entry.increment(error)) {
      files.insert(fs::read_symlink(entry->path(), closed));
    }
  }
  return files;
}

// From a socket table's "0100007F:6D7C". One that listens on every address is asked on loopback.
sockaddr_in6 AddressOf(std::string_view local, bool is_v6) {
  const std::string_view host = local.substr(0, local.find(':'));
  sockaddr_in6 address{.sin6_family = AF_INET6,
                       .sin6_port = htons(ParseHex(local.substr(host.size() + 1)))};
  uint32_t words[4]{};
  for (size_t i = 0; i < std::min(host.size() / 8, std::size(words)); ++i)
    words[i] = ParseHex(host.substr(8 * i, 8));
  if (is_v6) {
    std::memcpy(&address.sin6_addr, words, sizeof words);
    if (IN6_IS_ADDR_UNSPECIFIED(&address.sin6_addr)) address.sin6_addr = in6addr_loopback;
    return address;
  }
  const sockaddr_in v4{.sin_family = AF_INET,
                       .sin_port = address.sin6_port,
                       .sin_addr = {words[0] == 0 ? htonl(INADDR_LOOPBACK) : words[0]}};
  std::memcpy(&address, &v4, sizeof v4);
  return address;
}

// Large enough for either family.
std::optional<sockaddr_in6> FindListener(const std::vector<pid_t>& ranks, uint32_t port) {
  enum Column { kLocal = 1, kState = 3, kInode = 9 };
  constexpr std::string_view kListening = "0A";
  const std::set<std::string> files = OpenFilesOf(ranks);
  for (const bool is_v6 : {false, true}) {
    const std::string table = ReadWhole(is_v6 ? "/proc/net/tcp6" : "/proc/net/tcp");
    for (const std::string_view line : Split(table, '\n')) {
      const std::vector<std::string_view> row = Split(line, ' ');
      if (row.size() > kInode && row[kState] == kListening &&
          ParseHex(row[kLocal].substr(row[kLocal].find(':') + 1)) == port &&
          files.contains("socket:[" + std::string(row[kInode]) + "]")) {
        return AddressOf(row[kLocal], is_v6);
      }
    }
  }
  return std::nullopt;
}

// Empty unless the answer ends in time.
std::string Converse(const sockaddr_in6& address) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + kRasPatience;
  const int link = socket(address.sin6_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const auto is_ready = [&](short events) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd wanted{link, events};
    return left.count() > 0 && poll(&wanted, 1, static_cast<int>(left.count())) == 1;
  };
  std::string answer;
  ssize_t size = -1;
  if ((connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
       errno == EINPROGRESS) &&
      is_ready(POLLOUT) && send(link, kRasRequest.data(), kRasRequest.size(), MSG_NOSIGNAL) > 0) {
    char chunk[1 << 16];
    while (answer.size() < kMaxRasBytes && is_ready(POLLIN) &&
           (size = read(link, chunk, sizeof chunk)) > 0) {
      answer.append(chunk, size);
    }
  }
  close(link);
  return size == 0 ? answer : "";
}

// Throws nlohmann's exceptions if the document has another shape.
RasAnswer ReadCounts(const nlohmann::json& document, const std::vector<pid_t>& ranks) {
  std::map<pid_t, pid_t> by_inner_id;
  for (const pid_t pid : ranks) by_inner_id[InnerId(pid, pid)] = pid;
  // Pids recur on other hosts, and RAS names hosts by any of their addresses.
  std::map<std::string, RasAnswer> by_host;
  std::map<std::string, std::set<pid_t>> ours;
  for (const nlohmann::json& communicator : document.at("communicators")) {
    const std::string name = communicator.at("hash").get<std::string>() + "/" +
                             communicator.value("secondary_hash", std::string());
    for (const nlohmann::json& rank : communicator.at("ranks")) {
      const auto own = by_inner_id.find(rank.at("pid").get<pid_t>());
      if (own == by_inner_id.end()) continue;
      const auto host = rank.at("host").get<std::string>();
      ours[host].insert(own->second);
      uint64_t& launches = by_host[host].launches[{own->second, name}];
      for (const nlohmann::json& count : rank.at("collective_counts"))
        launches += count.get<uint64_t>();
    }
  }
  if (ours.empty()) return {.problem = "it answered for another job on the same port"};
  const auto count = [](const auto& entry) { return entry.second.size(); };
  const auto best = std::ranges::max_element(ours, {}, count);
  if (std::ranges::count(ours, count(*best), count) > 1)
    return {.problem = "several hosts have processes with these pids"};
  return by_host[best->first];
}

}  // namespace

RasAnswer AskRas(const std::vector<pid_t>& ranks, const Variables& variables) {
  const std::optional<sockaddr_in6> address = FindListener(ranks, RasPort(variables));
  if (!address) return {};
  const std::string answer = Converse(*address);
  if (answer.empty()) return {.problem = "it did not answer in time"};
  try {
    const size_t start = std::min(answer.find('{'), answer.size());
    return ReadCounts(nlohmann::json::parse(std::string_view(answer).substr(start)), ranks);
  } catch (const nlohmann::json::exception&) {
    return {.problem = "its answer is not the JSON of NCCL 2.28.7 and later"};
  }
}

}  // namespace lockstep::attach
