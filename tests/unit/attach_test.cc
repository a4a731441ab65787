#include <gmock/gmock.h>

#include "collector/engine/engine.h"
#include "collector/facts/facts.h"
#include "interpose/attach/access.h"
#include "interpose/attach/host_list.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(AttachAccess, NamesTheObstacleAndTheFixForWhereItRuns) {
  using attach::FindObstacle;
  EXPECT_FALSE(FindObstacle({}));
  EXPECT_FALSE(FindObstacle({.yama_scope = 2, .may_trace_all = true}));
  EXPECT_THAT(FindObstacle({.yama_scope = 1})->cause, HasSubstr("ptrace_scope is 1"));
  EXPECT_THAT(FindObstacle({.yama_scope = 1})->fix, HasSubstr("sudo"));
  EXPECT_THAT(FindObstacle({.yama_scope = 3, .may_trace_all = true})->fix, HasSubstr("reboot"));
  EXPECT_THAT(FindObstacle({.is_call_forbidden = true, .in_container = true})->fix,
              HasSubstr("--cap-add SYS_PTRACE"));
  EXPECT_THAT(FindObstacle({.yama_scope = 1, .in_container = true, .in_kubernetes = true})->fix,
              HasSubstr("securityContext"));
  EXPECT_THAT(attach::ExplainRefusal({.yama_scope = 1}, false).cause, HasSubstr("another user"));
}

TEST(AttachHosts, SlurmsListsAreExpanded) {
  using attach::ExpandHostList;
  EXPECT_THAT(ExpandHostList("gpu[08-10,7],login"),
              ElementsAre("gpu08", "gpu09", "gpu10", "gpu7", "login"));
  EXPECT_THAT(ExpandHostList("r[1-2]n[1,3]x"), ElementsAre("r1n1x", "r1n3x", "r2n1x", "r2n3x"));
  for (const char* list : {"", "a[", "a[]", "a[3-1]", "a[x]", "a[0-4000000000]", "[0-999][0-999]"})
    EXPECT_THAT(ExpandHostList(list), IsEmpty()) << list;
}

// One look at each rank, with Python frames alone and no source, as a profiler's dump gives.
Finding FindingOnStacks(const std::vector<std::vector<Frame>>& stacks) {
  Engine engine;
  engine.BeginRun(true);
  Model& model = engine.model_for_facts();
  for (Rank rank = 0; rank < stacks.size(); ++rank) {
    std::vector<Interned<Frame>> frames;
    for (const Frame& frame : stacks[rank]) frames.push_back(Intern(model, frame));
    Facts facts(model, {.id = rank + 1});
    facts.IsRank("job", rank, stacks.size());
    facts.HasStacks({{true, "", MakeStack(Intern(model, frames), {})}});
    facts.WasSoOnce(0, {});
  }
  engine.Conclude();
  return engine.MakeReport().findings.at(0);
}

std::vector<Frame> CalledAt(uint32_t line, const std::string& file, const std::string& function) {
  return {{"/venv/site-packages/" + file, 1, function}, {"/job/train.py", line, "main"}};
}

TEST(StacksAlone, BlameOnlyARankThatWaitsInNothing) {
  const auto barrier = CalledAt(20, "torch/distributed/distributed_c10d.py", "barrier");
  const auto reduce = CalledAt(25, "torch/distributed/distributed_c10d.py", "all_reduce");
  const auto loader = CalledAt(10, "torch/utils/data/dataloader.py", "_next_data");
  const auto jax = CalledAt(30, "jax/_src/api.py", "block_until_ready");
  const std::vector<Frame> own{{"/job/train.py", 15, "main"}};

  EXPECT_EQ(FindingOnStacks({barrier, loader, barrier}).summary,
            "rank 1 is at train.py:10, and ranks 0,2 wait in barrier at train.py:20");
  EXPECT_THAT(FindingOnStacks({barrier, loader, loader}).culprits, ElementsAre(1, 2));
  EXPECT_THAT(FindingOnStacks({jax, jax, own}).culprits, ElementsAre(2));
  // Most ranks may be waiting for their GPUs at that line, and a pipeline's stages differ.
  EXPECT_THAT(FindingOnStacks({barrier, own, own}).culprits, IsEmpty());
  EXPECT_THAT(FindingOnStacks({barrier, reduce, barrier}).culprits, IsEmpty());
  EXPECT_EQ(FindingOnStacks({own, loader}).severity, Severity::kNote);
}

}  // namespace
}  // namespace lockstep
