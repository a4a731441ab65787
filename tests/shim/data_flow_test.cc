#include "interpose/sender/data_flow.h"

#include <gmock/gmock.h>

#include "interpose/sender/unawaited_use.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::Optional;

// The line of the use, or 0. The call is the statement with "async_op".
uint32_t UnawaitedUseIn(std::string_view source) {
  const std::vector<PythonStatement> statements = SplitPython(source);
  size_t call = 0;
  while (statements.at(call).code.find("async_op") == std::string::npos) ++call;
  const std::optional<size_t> use = FindUnawaitedUse(statements, call);
  return use ? statements[*use].line : 0;
}

// Into the last statement.
bool IsPackedIn(std::string_view source, std::string_view name) {
  const std::vector<PythonStatement> statements = SplitPython(source);
  return IsPackedInto(statements, statements.size() - 1, name);
}

TEST(UnawaitedUse, IsFoundWhereNothingWaitsFirst) {
  EXPECT_EQ(UnawaitedUseIn("dist.all_reduce(x, async_op=True)\ny = 1\nx /= n\n"), 3);
  EXPECT_EQ(UnawaitedUseIn("h = all_reduce(x, async_op=True)\nprint(x.item())\nh.wait()\n"), 2);
  EXPECT_EQ(UnawaitedUseIn("for p in ps:\n"
                           "  hs.append(dist.all_reduce(p.grad, async_op=True))\n"
                           "optimizer.step()\n"),
            3);
}

TEST(UnawaitedUse, IsNotFoundWhereSomethingMayWait) {
  for (const char* source : {
           "h = all_reduce(x, async_op=True)\nfinish(h)\nx /= n\n",
           "all_reduce(x, async_op=True).wait()\nx /= n\n",
           "all_reduce(x, async_op=True)\ntorch.cuda.synchronize()\nx /= n\n",
           "all_reduce(x, async_op=True)\ndist.all_reduce(y)\nx /= n\n",
           "self.work = all_reduce(x, async_op=True)\nself.finish()\nx /= n\n",
           "with batched():\n  all_reduce(x, async_op=True)\nx /= n\n",
           "if overlap:\n  all_reduce(x, async_op=True)\nelse:\n  x /= n\n",
           "all_reduce(x, async_op=True)\nn = x.numel() * 2 + max_x / 2\n",
           "all_reduce(x, async_op=True)\nx = other()\nx /= n\n",
           "def f():\n  all_reduce(x, async_op=True)\nx /= n\n",
           "all_reduce(x, async_op=overlap)\nx /= n\n",
       }) {
    EXPECT_EQ(UnawaitedUseIn(source), 0) << source;
  }
}

TEST(DataFlow, FollowsValuesIntoAPackedTensor) {
  EXPECT_TRUE(IsPackedIn("all_reduce(torch.stack(list(logs.values())))", "logs"));
  EXPECT_TRUE(
      IsPackedIn("for k in sorted(logs):\n  parts.append(logs[k])\n"
                 "t = torch.cat(parts)\nt = t.to(device)\nall_reduce(t)",
                 "logs"));
  EXPECT_FALSE(IsPackedIn("t = torch.stack(list(logs.values()))\nall_reduce(count)", "logs"));
  EXPECT_FALSE(IsPackedIn("t = torch.stack([batch['x'], loss])\nall_reduce(t)", "batch"));
  EXPECT_FALSE(IsPackedIn("ts = {k: torch.tensor(1) for k in logs}\nall_reduce(ts[k])", "logs"));
  EXPECT_FALSE(IsPackedIn("for v in logs.values():\n  all_reduce(torch.tensor(v))", "logs"));
  EXPECT_FALSE(IsPackedIn("all_reduce(torch.tensor(sum(logs.values())))", "logs"));
  EXPECT_FALSE(IsPackedIn("t = torch.stack(list(logs.values()))\nall_reduce(t.sum())", "logs"));
  EXPECT_FALSE(IsPackedIn("loss = model(batch)\nt = torch.stack([loss])\nall_reduce(t)", "batch"));
}

TEST(DataFlow, KnowsWhatAConditionReadsAndWhereThatChanges) {
  const std::vector<PythonStatement> statements = SplitPython(
      "boxes = []\nboxes.append(1)\nprint(boxes == 1)\nif len(boxes) > limit: f()\nif a.b or g(c): "
      "f()");
  EXPECT_THAT(ReadsOf(statements[3]).names, ElementsAre("boxes", "limit"));
  EXPECT_TRUE(ReadsOf(statements[3]).are_all);
  EXPECT_FALSE(ReadsOf(statements[5]).are_all);
  EXPECT_THAT(AssignmentsOfTested(statements, 0, "boxes"), Optional(ElementsAre(1, 2)));
  EXPECT_EQ(AssignmentsOfTested(statements, 0, "untested"), std::nullopt);
}

}  // namespace
}  // namespace lockstep
