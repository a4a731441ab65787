// The rules of each backend and each operation. No other code tests for one by name.
#pragma once

#include <string_view>

namespace lockstep {

struct Backend {
  std::string_view name;

  // Ordering.
  bool runs_on_streams = false;  // In order on each stream, and in order within each group.

  // Matching. Every backend's collectives match by position.
  bool matches_messages = false;  // First in, first out for each sender, receiver and tag.
  bool receive_may_be_larger = false;
  bool runs_exchanges_as_messages = false;  // So a peer's own sends and receives can pair with one.

  // What blocks.
  bool send_may_finish_alone = false;
  bool joins_at_first_use = false;

  // How members know that they mean one group.
  bool key_is_unique = false;  // Otherwise it comes from counting, and may recur.
  bool is_rendezvous = false;  // The store that ranks meet in first. It takes no calls.
};

namespace backends {

inline constexpr Backend kNccl{.name = "nccl",
                               .runs_on_streams = true,
                               .matches_messages = true,
                               .runs_exchanges_as_messages = true,
                               .send_may_finish_alone = true,
                               .key_is_unique = true};
inline constexpr Backend kGloo{
    .name = "gloo", .matches_messages = true, .receive_may_be_larger = true};
// A PyTorch group. Its calls are recorded on its communicators, unless NCCL is linked statically.
inline constexpr Backend kTorchNccl{.name = "nccl",
                                    .matches_messages = true,
                                    .send_may_finish_alone = true,
                                    .joins_at_first_use = true};
inline constexpr Backend kRendezvous{.name = "store", .is_rendezvous = true};
inline constexpr Backend kUnknown{.name = "unknown", .send_may_finish_alone = true};

// By PyTorch's name. RCCL and NCCLX are built from NCCL's source.
constexpr const Backend& Named(std::string_view name) {
  if (name.starts_with("nccl") || name == "rccl") return kNccl;
  return name == "gloo" ? kGloo : kUnknown;
}

}  // namespace backends

struct OperationRules {
  std::string_view name;
  bool reduces = false;
  bool needs_every_member = false;  // No member can finish it before all have made it.
  bool is_exchange = false;         // Each part goes from one member to one other.
  bool makes_group = false;
};

inline constexpr OperationRules kOperationRules[] = {
    {.name = "all_reduce", .reduces = true, .needs_every_member = true},
    {.name = "reduce_scatter", .reduces = true, .needs_every_member = true},
    {.name = "all_gather", .needs_every_member = true},
    {.name = "barrier", .needs_every_member = true},
    {.name = "monitored_barrier", .needs_every_member = true},
    {.name = "all_to_all", .needs_every_member = true, .is_exchange = true},
    {.name = "reduce", .reduces = true},
    {.name = "gather", .is_exchange = true},
    {.name = "scatter", .is_exchange = true},
    {.name = "split", .needs_every_member = true, .makes_group = true},
    {.name = "window_register", .needs_every_member = true},
    {.name = "dev_comm_create", .needs_every_member = true},
    {.name = "suspend", .needs_every_member = true},
    {.name = "resume", .needs_every_member = true},
};

// Nothing is assumed of one that is not listed, such as a broadcast or a graph's replay.
constexpr OperationRules RulesOf(std::string_view operation) {
  for (const OperationRules& rules : kOperationRules) {
    if (rules.name == operation) return rules;
  }
  return {};
}

}  // namespace lockstep
