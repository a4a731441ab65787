// What one file says of one run of a job, before it is known which process is which rank.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collector/model/testimony.h"
#include "collector/sources/logs/voice.h"

namespace lockstep::logs {

struct Line {
  std::string_view text;
  uint64_t number = 0;
  Voice voice;
};

using Frames = std::vector<Frame>;  // Innermost first.

struct Waited {
  FailedWait wait;
  Frames frames;
  bool is_echo = false;   // It repeats or follows what is told elsewhere, if that is not lost.
  bool is_vague = false;  // It does not say how the wait failed.
  std::optional<Rank> awaited_in_group;
};

struct Raised {
  std::string type;
  std::string message;
  Frames frames;
  Quote quote;
  bool is_fatal = false;
  bool aborts = false;  // It is C++'s, and ends the process with SIGABRT.
  bool was_late = false;
};

struct Exit {
  int code = 0;  // Negative for a signal.
  Quote quote;
  Stamp stamp;
  uint64_t line = 0;  // Where the launcher began to react.
  bool was_late = false;
};

struct DumpedThread {
  bool main = false;
  bool is_running = false;
  Frames frames;
};

// All that one voice said, or that was said of it.
struct Account {
  Voice voice;
  std::optional<Rank> group_rank;  // All that PyTorch before 2.2 gives.
  std::string host;
  uint32_t pid = 0;
  std::optional<Rank> device;

  std::optional<Waited> waited;
  std::optional<Testimony::Counters> counters;
  std::optional<Testimony::LinkFault> link_fault;
  std::optional<Raised> raised;
  std::optional<Exit> exit;
  std::optional<Quote> unanswering;
  bool is_given_up_for_dead = false;
  bool was_torn_down = false;
  bool is_accounted_for = false;
  std::vector<DumpedThread> threads;
  std::optional<Quote> other_quote;

  void Absorb(Account other);
};

// How one host's launcher saw the job end.
struct Launcher {
  struct Worker {
    std::optional<Rank> local;
    uint32_t pid = 0;
    Exit exit;
  };

  std::string label;
  std::string host;
  std::map<uint32_t, Quote> signalled;  // By pid.
  bool signals_only_survivors = true;
  std::vector<Worker> failed;  // The first that it saw comes first.
  std::optional<Rank> first_rank;
  Exit reaction;  // Where and when it first spoke.

  // At least.
  uint32_t CountWorkers() const;
};

struct NcclCall {
  uint64_t count = 0;
  uint64_t op_count = 0;
  uint64_t line = 0;
  uint32_t root = 0;
  uint8_t operation = 0;  // In nccl_lines.cc's table.
  uint8_t datatype = 0;
  uint8_t reduction = 0;
};

// One process's end of a communicator.
struct Communicator {
  std::string owner;  // The key of its account.
  std::optional<Rank> rank;
  uint32_t size = 0;
  uint64_t id = 0;  // Equal on all members. 0 if NCCL does not print one.
  bool is_closed = false;

  std::deque<NcclCall> calls;  // The last collectives, with no gap between them.
  uint64_t next_position = 0;
  uint64_t calls_seen = 0;  // Messages too.
  uint64_t messages = 0;
  bool op_count_is_position = true;
  bool has_leapt = false;
  bool has_lost_count = false;
};

struct Run {
  // By rank if the line gives it, or else by whatever does tell its process from others. Null if
  // nothing does.
  Account* AccountOf(const Voice& voice, std::optional<Rank> group_rank = {});
  Account& AccountOr(const Voice& voice, std::optional<Rank> group_rank = {});
  Account& AccountAt(const std::string& key);
  Quote QuoteOf(const Line& line) const;
  // Keeps the first wait, and fills in what that left unknown.
  void NoteWait(Account& account, Waited waited, const Line& line);
  void NoteInterruption(uint32_t signal, const Line& line);
  // Whatever fails from now on may only follow from that.
  bool IsPastTimeout() const { return has_timed_out || testimony.interruption; }
  bool HasTrouble() const { return has_failure || !launchers.empty() || testimony.interruption; }

  std::string file;
  uint64_t first_line = 1;
  uint64_t fingerprint = 0;  // Equal for copies.
  bool has_content = false;

  std::map<std::string, Account> accounts;
  std::deque<Account> unattributed;
  std::deque<Launcher> launchers;
  std::deque<Communicator> communicators;
  std::map<std::string, std::string> hosts;  // By address.
  JobTestimony testimony;
  Ranks absent_in_group;  // By PyTorch's desync report.
  uint64_t unplaced_calls = 0;

  std::set<Rank> locals_heard;
  bool has_tee = false;
  bool has_banner = false;
  bool has_failure = false;
  bool has_timed_out = false;
  bool has_link_fault = false;
  bool has_garbled_calls = false;
  Stamp first_timeout;
  Stamp last_trouble;
  bool group_ranks_recur = false;  // So they are not the job's ranks.
  bool tasks_are_ranks = false;
  bool tasks_are_hosts = false;
  bool is_overfull = false;

 private:
  Account overflow_;
};

}  // namespace lockstep::logs
