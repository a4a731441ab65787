#include "interpose/sender/unawaited_use.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";

// A later call that blocks may also be ordered behind it, as on one NCCL group.
constexpr std::string_view kMayWait[] = {"wait",   "sync",   "barrier", "future", "sleep",
                                         "reduce", "gather", "scatter", "to_all", "broadcast"};

struct AsyncCall {
  std::string_view handle;  // The variable or list that takes it. Empty if it is dropped.
  std::string_view tensor;
};

std::string_view TakeName(std::string_view& code) {
  const std::string_view name = code.substr(0, code.find_first_not_of(kNameLetters));
  code.remove_prefix(name.size());
  return name;
}

bool Take(std::string_view& code, std::string_view sign) {
  if (!code.starts_with(sign)) return false;
  code.remove_prefix(sign.size());
  if (code.starts_with(' ')) code.remove_prefix(1);
  return true;
}

bool Holds(std::string_view code, std::string_view part) { return code.find(part) != code.npos; }

// Only `f(t, ...)`, `h = f(t, ...)` and `hs.append(f(t, ...))`. A handle that goes elsewhere may be
// waited for by any function.
std::optional<AsyncCall> ParseAsyncCall(std::string_view code) {
  constexpr std::string_view kAppend = ".append";
  const size_t flag = code.find("async_op=True");
  if (flag == code.npos || Holds(code.substr(flag), ").") || !code.ends_with(')')) return {};
  AsyncCall call;
  std::string_view function = TakeName(code);
  if (Take(code, " =") || (function.ends_with(kAppend) && Take(code, "("))) {
    call.handle = function.substr(0, function.rfind(kAppend));
    function = TakeName(code);
  }
  if (Holds(call.handle, ".") || function.empty() || !Take(code, "(")) return {};
  Take(code, "tensor=");
  call.tensor = TakeName(code);
  return !call.tensor.empty() && code.starts_with(',') ? std::optional(call) : std::nullopt;
}

enum class Mention { kNone, kUse, kOther };

// Only arithmetic and copies are taken for a use: views, shapes and references are harmless.
Mention MentionIn(std::string_view code, std::string_view tensor) {
  Mention mention = Mention::kNone;
  for (size_t at = code.find(tensor); at != code.npos; at = code.find(tensor, at + 1)) {
    const std::string_view before = code.substr(0, at);
    std::string_view rest = code.substr(at + tensor.size());
    const std::string_view member = TakeName(rest);
    if ((at > 0 && Holds(kNameLetters, before.substr(at - 1))) ||
        (!member.empty() && member[0] != '.'))
      continue;
    const auto is_beside = [&](std::string_view sign) {
      return rest.starts_with(sign.substr(0, 2)) ||
             (before.ends_with(sign) && !rest.starts_with('['));
    };
    const bool is_argument =
        before.ends_with("copy_(") || before.ends_with("cat(") || before.ends_with("stack(");
    if (member.empty()
            ? is_beside(" / ") || is_beside(" * ") || is_beside(" + ") || is_beside(" - ") ||
                  is_argument
            : IsAmong(member, {".div_", ".mul_", ".add_", ".sub_", ".zero_", ".copy_", ".div",
                               ".item", ".tolist", ".numpy", ".clone", ".sum", ".mean", ".norm"})) {
      return Mention::kUse;
    }
    mention = Mention::kOther;
  }
  return mention;
}

}  // namespace

std::optional<size_t> FindUnawaitedUse(const std::vector<PythonStatement>& statements,
                                       size_t target) {
  const std::optional<AsyncCall> call = ParseAsyncCall(statements[target].code);
  if (!call) return std::nullopt;
  const std::optional<size_t> function = FunctionOf(statements, target);
  std::vector<size_t> around;
  for (auto at = statements[target].parent; at != function; at = statements[*at].parent) {
    if (statements[*at].keyword() == "with" && !Holds(statements[*at].code, "no_grad"))
      return std::nullopt;  // Leaving it may wait, as a coalescing manager does.
    around.push_back(*at);
  }
  const auto surely_follows = [&](size_t index) {
    auto at = statements[index].parent;
    while (at != function && std::ranges::count(around, *at) == 0) {
      if (!IsAmong(statements[*at].keyword(), {"for", "with"})) return false;
      at = statements[*at].parent;
    }
    return true;
  };
  const bool is_gradient = call->tensor.ends_with(".grad") || call->tensor.ends_with(".grad.data");
  for (size_t at = target + 1; at < statements.size() && FunctionOf(statements, at) == function;
       ++at) {
    const std::string_view code = statements[at].code;
    const auto holds = [&](std::string_view part) { return Holds(code, part); };
    const std::vector<std::string_view> words = WordsOf(code);
    if (!holds("async_op=True") && std::ranges::any_of(kMayWait, holds)) break;
    if (std::ranges::count(words, call->handle) > 0 && !ParseAsyncCall(code)) break;
    const Mention mention = MentionIn(code, call->tensor);
    if (surely_follows(at) && (mention == Mention::kUse || (is_gradient && holds(".step("))))
      return at;
    // The name may be given to another tensor.
    const bool is_assigned =
        mention == Mention::kOther && (code.starts_with(call->tensor) || code.starts_with("for "));
    if (is_assigned ||
        IsAmong(statements[at].keyword(), {"return", "continue", "break", "raise", "yield"}))
      break;
  }
  return std::nullopt;
}

}  // namespace lockstep
