#include "collector/views/stack_tree.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "collector/wording/names.h"
#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

constexpr size_t kMaxDepth = 64;

void Insert(std::vector<StackNode>& roots, const Site& site, const Ranks& ranks) {
  std::vector<StackNode>* level = &roots;
  for (size_t depth = std::min(site.own.size(), kMaxDepth); depth-- > 0;) {
    const CodeLine code = CodeOf(*site.frames[site.own[depth]]);
    auto node = std::ranges::find(*level, code, &StackNode::code);
    if (node == level->end()) node = level->insert(node, {code});
    node->ranks.insert(node->ranks.end(), ranks.begin(), ranks.end());
    level = &node->children;
  }
}

void Order(std::vector<StackNode>& nodes) {
  for (StackNode& node : nodes) {
    node.ranks = Sorted(std::move(node.ranks));
    Order(node.children);
  }
  std::ranges::sort(nodes, {}, [](const StackNode& node) {
    return std::pair(-std::ssize(node.ranks), node.ranks.front());
  });
}

}  // namespace

const Site* CurrentSite(const Process& process) {
  if (process.exception) return process.exception->stack.site.get();
  if (const ThreadStack* sampled = process.MainStack()) return sampled->stack.site.get();
  if (!process.joins.empty()) return process.joins.back().stack.site.get();
  return process.recent.empty() ? nullptr : process.recent.back().spec->site.get();
}

std::vector<StackNode> MergeStacks(const Attempt& attempt) {
  std::map<const Site*, Ranks> by_site;
  for (const Process* process : attempt.processes) {
    const Site* site = CurrentSite(*process);
    if (site != nullptr && process->rank && !process->IsLauncher())
      by_site[site].push_back(*process->rank);
  }
  std::vector<StackNode> roots;
  for (const auto& [site, ranks] : by_site) Insert(roots, *site, ranks);
  Order(roots);
  return roots;
}

}  // namespace lockstep
