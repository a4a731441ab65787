// Wording for what the ranks' stacks show.
#include "collector/checks/stacks.h"

#include "collector/wording/entries.h"

namespace lockstep {
namespace {

constexpr std::string_view kAdviceOnEnded =
    "Look in that rank's log for why it left. All ranks must stop together.";
constexpr std::string_view kAdviceOnElsewhere =
    "The other ranks are only waiting. Look at what the absent rank is doing. If that is meant to "
    "take a long time, attach again later.";
constexpr std::string_view kAdviceOnUndecided =
    "Stacks do not show which calls came before. Start the job with `lockstep run --` in front to "
    "have all calls compared.";
constexpr std::string_view kAdviceOnStillness =
    "If a step is meant to take so long, watch for longer with `lockstep attach --watch 30s`.";

class StackTeller {
 public:
  StackTeller(Writer& out, const RankStacks& stacks)
      : out_(out), stacks_(stacks), culprits_(out.finding.culprits) {}

  void Tell() {
    constexpr size_t kMaxPlacesTold = 8;
    Summarise();
    const size_t told = std::min(stacks_.places.size(), kMaxPlacesTold);
    for (size_t i = 0; i < told; ++i) TellPlace(stacks_.places[i]);
    if (told < stacks_.places.size())
      out_.Detail("The other ranks are in {}.", Count(stacks_.places.size() - told, "more place"));
    for (size_t i = 0; i < std::min(stacks_.lags.size(), kMaxPlacesTold); ++i) {
      const RankStacks::Lag& lag = stacks_.lags[i];
      out_.Detail("On one communicator, NCCL counts {} from {} and {} from {}.",
                  Count(lag.launched, "collective"), NameRanks(lag.behind), lag.launched_by_others,
                  NameRanks(lag.ahead));
    }
    TellUnseen();
    if (!stacks_.watched && out_.finding.severity != Severity::kNote) {
      out_.Detail(
          "These stacks show only one moment. If the job was hung, this is the cause. If it was "
          "still running, this only shows where it was at that moment.");
    }
  }

 private:
  using Place = RankStacks::Place;
  using State = Place::State;
  using Reading = RankStacks::Reading;

  static std::string At(const Place& place) {
    const std::optional<ThreadStack>& thread = place.location.main_thread;
    return thread ? " at " + Where(*thread->stack.site) : "";
  }

  // What follows the ranks' names.
  static std::string Doing(const Place& place, const Ranks& ranks) {
    const std::string_view is = Agree(ranks, "is", "are");
    const std::string& call = place.stance.call;
    switch (place.state) {
      case State::kEnded:
        return fmt::format("{} ended", Agree(ranks, "has", "have"));
      case State::kStopped:
        return fmt::format("{} stopped{}", is, At(place));
      case State::kMoving:
        return fmt::format("{} running{}", is, At(place));
      case State::kWaiting:
        return fmt::format("{}{}{}", Agree(ranks, "waits", "wait"),
                           call.empty() ? "" : " in " + call, At(place));
      default:
        return fmt::format("{}{}", is, place.location.main_thread ? At(place) : " elsewhere");
    }
  }

  // Of all the ranks among these that do as the first does.
  std::string NameDoing(const Ranks& among) const {
    const Place* first = nullptr;
    Ranks ranks;
    for (const Place& place : stacks_.places) {
      if (!std::ranges::binary_search(among, place.ranks.front())) continue;
      if (first == nullptr) first = &place;
      if (Doing(place, {}) == Doing(*first, {})) ranks = United(ranks, place.ranks);
    }
    if (first != nullptr && ranks == among)
      return fmt::format("{} {}", NameRanks(ranks), Doing(*first, ranks));
    const bool wait = first != nullptr && first->state == State::kWaiting;
    return fmt::format(
        "{} {}", NameRanks(among),
        wait ? Agree(among, "waits", "wait") : Agree(among, "is absent", "are absent"));
  }

  std::string Within() const {
    return stacks_.watched ? " in " + NameDuration(*stacks_.watched) : "";
  }

  void Summarise() {
    const Ranks& waiting = out_.finding.waiting;
    const Place& first = stacks_.places.front();
    switch (stacks_.reading) {
      case Reading::kBesideCalls:
        return out_.Summary("where each rank is now");
      case Reading::kRunning:
        out_.Summary("the job is making progress");
        if (stacks_.calls > 0)
          out_.Summary(": its ranks made {}{}", Count(stacks_.calls, "call"), Within());
        return;
      case Reading::kNobodyWaits:
        out_.Summary("no rank is seen to wait for another");
        if (!stacks_.watched) return;
        out_.Summary(", and none moved{}", Within());
        return out_.Advise(kAdviceOnStillness);
      case Reading::kNeverStarted:
        out_.Summary("{} of {} {} never started, and {}", NameRanks(culprits_), stacks_.world_size,
                     Agree(culprits_, "was", "were"), NameDoing(waiting));
        return out_.Advise(advice::kWorldSize);
      case Reading::kUndecided:
        out_.Summary("{}, and the stacks do not show which rank is the cause", NameDoing(waiting));
        return out_.Advise(stacks_.unseen.empty() ? kAdviceOnUndecided : advice::kNoSnapshot);
      default:
        out_.Summary("{}", NameDoing(culprits_));
        if (first.handling) out_.Summary(" while handling {}", first.handling->type);
        if (!waiting.empty()) out_.Summary(", and {}", NameDoing(waiting));
        out_.Advise(first.state == State::kEnded           ? kAdviceOnEnded
                    : first.state == State::kStopped       ? advice::kStopped
                    : first.handling                       ? advice::kException
                    : stacks_.reading == Reading::kOddCall ? advice::kCallOrder
                                                           : kAdviceOnElsewhere);
    }
  }

  // The innermost of the user's own code, and the outermost of them first.
  std::string NameLabels(const Stack& stack) {
    constexpr size_t kMaxNamed = 4;
    std::vector<std::string> named;
    for (const Label& label : stack.labels) {
      if (IsFrameworks(label, *stack.site) || named.size() == kMaxNamed) continue;
      std::string name =
          label.text ? out_.Key(label) : out_.redactor.Counter(label.name, label.number);
      if (std::ranges::count(named, name) == 0) named.insert(named.begin(), std::move(name));
    }
    return named.empty() ? "" : fmt::format(" ({})", fmt::join(named, ", "));
  }

  void TellPlace(const Place& place) {
    const std::optional<ThreadStack>& thread = place.location.main_thread;
    std::string ranks = NameRanks(place.ranks);
    ranks.front() = 'R';
    out_.Detail("{} {}{}.", ranks, Doing(place, place.ranks),
                thread ? NameLabels(thread->stack) : "");
    if (!thread) return;
    out_.Cite(place.ranks, thread->stack);
    if (out_.finding.severity != Severity::kNote || stacks_.reading == Reading::kNobodyWaits)
      Locate(place);
    if (place.handling) {
      const Stack& raised = place.handling->stack;
      out_.Detail("{} {} handling {}{}.", ranks, Agree(place.ranks, "is", "are"),
                  place.handling->type,
                  raised.site->cited() == nullptr ? "" : ", raised at " + Where(*raised.site));
      out_.Cite(place.ranks, raised);
    }
    if (place.state == State::kElsewhere) TellChildren(place);
  }

  void Locate(const Place& place) {
    Location location = place.location;
    for (const Rank rank : place.ranks) {
      location.process.rank = rank;
      out_.Locate(location);
    }
  }

  void TellChildren(const Place& place) {
    for (const Observation::Child& child : place.children) {
      const Site& site = *child.thread.stack.site;
      if (!IsWorkerInUserCode(site)) continue;
      out_.Detail("Process {}, which rank {} started, is at {}.", child.pid,
                  NumberOf(place.location.process.rank), Where(site));
      out_.Cite({place.location.process.rank}, child.thread.stack);
    }
  }

  void TellUnseen() {
    constexpr size_t kMaxHostsNamed = 16;
    if (!stacks_.unseen.empty() && stacks_.reading != Reading::kNeverStarted)
      out_.Detail("lockstep has no stack for {}.", NameRanks(stacks_.unseen));
    std::vector<std::string> hosts;
    for (const std::string& host : stacks_.unseen_hosts) {
      if (hosts.size() < kMaxHostsNamed) hosts.push_back(out_.redactor.Host(host));
    }
    if (hosts.size() < stacks_.unseen_hosts.size())
      hosts.push_back(fmt::format("and {} more", stacks_.unseen_hosts.size() - hosts.size()));
    if (!hosts.empty()) out_.Detail("No rank was seen on {}.", fmt::join(hosts, ", "));
  }

  Writer& out_;
  const RankStacks& stacks_;
  const Ranks& culprits_;
};

}  // namespace

LOCKSTEP_WORDING(RankStacks, stacks) { StackTeller(out, stacks).Tell(); }

}  // namespace lockstep
