// Stacks are built at random from frames of every kind, and the unwinder says what they are.
#include "interpose/sites/native_paths.h"

#include <alloca.h>
#include <gtest/gtest.h>
#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <random>
#include <thread>

#include "interpose/sites/native_stack.h"

namespace lockstep {
namespace {

struct Descent;
using Link = void (*)(Descent&);

struct Descent {
  [[gnu::always_inline]] void Next() { links[depth++](*this); }

  std::vector<Link> links;
  size_t room = 0;  // For the frames of varying size.
  size_t depth = 0;
};

// Knows each stack twice over: by its path, and by all its addresses.
struct Witness {
  NativePaths paths;
  std::map<std::vector<uint64_t>, uint32_t> sites;
  int recognised = 0;
  int left_to_unwinder = 0;
} witness;

[[gnu::noinline]] void Compare() {
  const WaitingFrame start = WaitingFrame::Caller();
  std::vector<uint64_t> addresses = NativeStack();
  addresses.erase(addresses.begin(), std::ranges::find(addresses, start.address));
  const std::optional<uint32_t> found = witness.paths.Find(start);
  if (found == 0U) {
    ++witness.left_to_unwinder;
    return;
  }
  const auto [known, is_new] = witness.sites.try_emplace(addresses, witness.sites.size() + 1);
  if (found) {
    EXPECT_EQ(found, known->second);
    ++witness.recognised;
    return;
  }
  EXPECT_TRUE(is_new || witness.paths.is_full());
  std::vector<PathStep> path = TracePath(start);
  if (path.back().rule.kind == FrameRule::Kind::kOutermost) {
    path.back().site = known->second;
    for (size_t i = 0; i < addresses.size(); ++i) EXPECT_EQ(path.at(i).address, addresses[i]);
  }
  witness.paths.Add(path);
}

void Innermost(Descent& /*descent*/) { Compare(); }

void Keep(void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

// Its bytes stay as earlier calls have left them. Twins have equal frames at other addresses.
template <size_t kBytes, int kTwin = 0>
void Fixed(Descent& descent) {
  char unwritten[kBytes];
  Keep(unwritten + kTwin);
  descent.Next();
}

void Varying(Descent& descent) {
  Keep(alloca(descent.room));
  descent.Next();
}

void Aligned(Descent& descent) {
  alignas(256) char unwritten[256];
  Keep(unwritten);
  descent.Next();
}

void AlignedAndVarying(Descent& descent) {
  alignas(256) char unwritten[256];
  Keep(unwritten);
  Keep(alloca(descent.room));
  descent.Next();
}

// It needs every register that a callee must save, the frame pointer's too.
void Crowded(Descent& descent) {
  static volatile size_t source = 1;
  const size_t a = source, b = source, c = source, d = source, e = source, f = source, g = source;
  descent.Next();
  source = a * b + c * d + e * f + g;
}

Descent* interrupted = nullptr;

void Signalled(Descent& descent) {
  interrupted = &descent;
  struct sigaction action {};
  struct sigaction before {};
  action.sa_handler = [](int) { interrupted->Next(); };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGUSR1, &action, &before);
  raise(SIGUSR1);
  sigaction(SIGUSR1, &before, nullptr);
}

void OnNewThread(Descent& descent) {
  std::thread([&] { descent.Next(); }).join();
}

void OnOwnStack(Descent& descent) {
  std::vector<char> stack(1 << 20);
  ucontext_t inner;
  ucontext_t outer;
  getcontext(&inner);
  inner.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  inner.uc_link = &outer;
  interrupted = &descent;
  makecontext(
      &inner, [] { interrupted->Next(); }, 0);
  swapcontext(&outer, &inner);
}

const std::vector<Link> kPlainLinks{Fixed<8>,     Fixed<8, 1>, Fixed<24>, Fixed<200>,
                                    Fixed<70000>, Varying,     Crowded};

class NativePathsTest : public testing::Test {
 protected:
  NativePathsTest() { witness = {}; }

  static void Descend(std::vector<Link> links, size_t room = 0) {
    links.push_back(Innermost);
    Descent{std::move(links), room}.Next();
  }

  void DescendAtRandom(const std::vector<Link>& kinds, size_t most_links, int times) {
    while (times-- > 0 && !HasFailure()) {
      std::vector<Link> links(random_() % (most_links + 1));
      for (Link& link : links) link = kinds[random_() % kinds.size()];
      Descend(links, random_() % 300);
    }
  }

  std::mt19937 random_{18};
};

TEST_F(NativePathsTest, EveryPlainStackIsRecognisedFromItsSecondTimeOn) {
  DescendAtRandom(kPlainLinks, 3, 10000);
  EXPECT_EQ(witness.left_to_unwinder, 0);
  EXPECT_GT(witness.sites.size(), 350);
  EXPECT_EQ(witness.recognised, 10000 - witness.sites.size());
}

TEST_F(NativePathsTest, OtherStacksAreRecognisedOrLeftToTheUnwinder) {
  std::vector<Link> kinds = kPlainLinks;
  kinds.insert(kinds.end(), {Aligned, AlignedAndVarying, Signalled, OnNewThread});
#ifndef __SANITIZE_ADDRESS__
  kinds.push_back(OnOwnStack);
#endif
  DescendAtRandom(kinds, 3, 5000);
  EXPECT_GT(witness.left_to_unwinder, 500);
  EXPECT_GT(witness.recognised, 2000);
}

TEST_F(NativePathsTest, ADeepStackIsKnownByItsInnerFrames) {
  for (size_t depth = 100; depth < 110; ++depth) Descend(std::vector<Link>(depth, Fixed<8>));
  EXPECT_EQ(witness.sites.size(), 1);
  EXPECT_EQ(witness.recognised, 9);
}

TEST_F(NativePathsTest, AFullTreeKeepsWhatItHas) {
  for (const int round : std::vector{0, 1}) {
    witness.recognised = 0;
    Descend({Varying, Crowded});
    EXPECT_EQ(witness.recognised, round);
    DescendAtRandom(kPlainLinks, 20, 3000);
    EXPECT_TRUE(witness.paths.is_full());
  }
}

}  // namespace
}  // namespace lockstep
