// Capture, sampling and symbols in a program with no Python.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <sstream>
#include <thread>

#include "interpose/sites/architecture.h"
#include "interpose/sites/call_site.h"
#include "interpose/sites/calling_thread.h"
#include "interpose/sites/fatal_exception.h"
#include "interpose/sites/real_dlsym.h"
#include "interpose/sites/sampler.h"
#include "interpose/sites/symbolizer.h"

namespace lockstep {

void* RealDlsym(void* handle, const char* name) { return dlsym(handle, name); }

namespace {

using Detail = Symbolizer::Detail;

struct Sink final : SiteSink {
  void DefineSite(uint32_t id, const SiteDefinition& site) override {
    sites[id] = site;
    nested = CaptureSite().site;
    errno = EIO;
  }
  void DefineText(uint32_t /*id*/, std::string_view /*text*/) override {}
  void StartGeneration(uint32_t id) override { first_id = id; }

  std::map<uint32_t, SiteDefinition> sites;
  uint32_t nested = UINT32_MAX;
  uint32_t first_id = 0;
} sink;

std::string MapsOf(pid_t process) {
  std::ostringstream text;
  text << std::ifstream("/proc/" + std::to_string(process) + "/maps").rdbuf();
  return text.str();
}

// "function:line" for each frame in this file, with the function's bare name.
std::vector<std::string> OwnFrames(const std::vector<NativeFrame>& frames) {
  std::vector<std::string> found;
  for (const NativeFrame& frame : frames) {
    if (!frame.file.ends_with("/native_sites_test.cc") || !std::ifstream(frame.file)) continue;
    const std::string name = frame.function.substr(0, frame.function.rfind('('));
    found.push_back(name.substr(name.rfind(':') + 1) + ":" + std::to_string(frame.line));
  }
  return found;
}

std::string At(const std::string& function, int line) {
  return function + ":" + std::to_string(line);
}

constexpr int kInlinedLine = __LINE__ + 1;
[[gnu::always_inline]] inline uint32_t Inlined() { return CaptureSite().site; }
[[gnu::noinline]] uint32_t Reduce() { return Inlined(); }

// These two have frame pointers, so unwinding them needs more than the kernel's sp and pc.
constexpr int kReadLine = __LINE__ + 2;
[[gnu::noinline]] ssize_t ReadByte(int pipe, size_t room) {
  return read(pipe, alloca(room), 1) + 1;
}

constexpr int kFixedReadLine = __LINE__ + 4;
[[gnu::noinline]] ssize_t ReadInFixedFrame(int pipe) {
  char buffer[200];
  [[maybe_unused]] void* volatile frame = __builtin_frame_address(0);
  return read(pipe, buffer, 1) + 1;
}

// syscall() calls nothing, so on aarch64 its return address stays in a register.
constexpr int kLeafLine = __LINE__ + 2;
[[gnu::noinline]] ssize_t ReadInLeaf(int pipe, char* byte) {
  return syscall(SYS_read, pipe, byte, 1);
}

#ifdef __aarch64__
#define LOCKSTEP_SIGNS_ITS_RETURN gnu::target("branch-protection=pac-ret")
#else
#define LOCKSTEP_SIGNS_ITS_RETURN
#endif
constexpr int kSignedLine = __LINE__ + 3;
[[gnu::noinline, LOCKSTEP_SIGNS_ITS_RETURN]] uint32_t CallSigned(
    const std::function<uint32_t()>& f) {
  return f() + 1;
}

class NativeSites : public testing::Test {
 protected:
  NativeSites() {
    StartSites(&sink);
    symbolizer_.SetModules(MapsOf(getpid()));
  }

  // Runs `block` on a thread, and samples it as it reads a pipe.
  static StackSlice SliceOf(const std::function<void(int pipe)>& block) {
    int ends[2];
    EXPECT_EQ(pipe(ends), 0);
    std::promise<pid_t> started;
    std::thread reader([&] {
      started.set_value(gettid());
      block(ends[0]);
    });
    const std::vector<pid_t> wanted{started.get_future().get(), INT32_MAX};
    std::vector<ThreadSample> samples;
    do {
      samples = SampleThreads(wanted);
    } while (samples.back().activity != "read" || samples.back().slice.bytes.empty());
    close(ends[1]);
    reader.join();
    close(ends[0]);
    EXPECT_EQ(samples.size(), 2);
    EXPECT_TRUE(samples[0].main);
    return samples.back().slice;
  }

  std::vector<std::string> TwoInnermost(const StackSlice& slice) {
    auto frames = OwnFrames(symbolizer_.Symbolize(symbolizer_.Unwind(slice), Detail::kLines));
    frames.resize(2);
    return frames;
  }

  Symbolizer symbolizer_;
};

TEST_F(NativeSites, AbsentPythonIsNoLimitation) {
  EXPECT_EQ(PythonLimitation(), "");
  EXPECT_FALSE(FrameLocals::Find("main"));
  EXPECT_FALSE(SpawnIndex());
  EXPECT_FALSE(WatchFatalExceptions([](const FatalException&) {}));
}

TEST_F(NativeSites, EachCallerIsOneSiteUntilForgotten) {
  std::vector<uint32_t> sites;
  while (sites.size() < 3) {
    if (sites.size() == 2) ForgetSites();
    sites.push_back(Reduce());
  }
  EXPECT_EQ(sites[0], sites[1]);
  EXPECT_GT(sink.first_id, sites[1]);
  EXPECT_GE(sites[2], sink.first_id);
  EXPECT_NE(Reduce(), sites[2]);
}

TEST_F(NativeSites, CaptureKeepsErrnoAndRefusesReentry) {
  errno = EAGAIN;
  Reduce();
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(sink.nested, kNoSite);
}

TEST_F(NativeSites, InlinedCallsAreExpanded) {
  const std::vector<uint64_t> addresses = sink.sites.at(Reduce()).native;
  const int line = __LINE__ - 1;
  EXPECT_EQ(OwnFrames(symbolizer_.Symbolize(addresses, Detail::kLines)),
            (std::vector{At("Inlined", kInlinedLine), At("Reduce", kInlinedLine + 1),
                         At("TestBody", line)}));
}

TEST_F(NativeSites, ExportedNamesComeWithoutLines) {
  const uint64_t inside_getpid = reinterpret_cast<uint64_t>(dlsym(RTLD_NEXT, "getpid")) + 1;
  const auto frames = symbolizer_.Symbolize({{inside_getpid, 0x10}}, Detail::kExportedNames);
  ASSERT_EQ(frames.size(), 1);
  EXPECT_TRUE(frames[0].function.ends_with("getpid"));
  EXPECT_NE(frames[0].module.find("/libc"), std::string::npos);
  EXPECT_EQ(frames[0].file, "");
}

TEST_F(NativeSites, TheShimIsDroppedAndAMissingFileStillNamed) {
  symbolizer_.SetModules(
      "1000-2000 r-xp 00000000 08:01 7    /absent/liblockstep.so\n"
      "2000-3000 r-xp 00000000 08:01 8    /absent/my job\n"
      "3000-4000 rwxp 00000000 00:00 0\n"
      "nonsense");
  const auto frames = symbolizer_.Symbolize({{0x1800, 0x2800, 0x3800}}, Detail::kLines);
  ASSERT_EQ(frames.size(), 1);
  EXPECT_EQ(frames[0].module, "/absent/my job");
}

TEST_F(NativeSites, SymbolsOutliveTheProcess) {
  const std::vector<uint64_t> addresses = sink.sites.at(Reduce()).native;
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(pause());
  Symbolizer symbolizer;
  symbolizer.SetModules(MapsOf(child));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  symbolizer.SetModules(MapsOf(child));
  EXPECT_EQ(OwnFrames(symbolizer.Symbolize(addresses, Detail::kLines)).size(), 3);
}

TEST_F(NativeSites, AFrameOfVaryingSizeIsUnwound) {
  const StackSlice slice = SliceOf([](int pipe) { ReadByte(pipe, 100 + pipe); });
  const std::string caller = At("operator", __LINE__ - 1);
  EXPECT_EQ(TwoInnermost(slice), (std::vector{At("ReadByte", kReadLine), caller}));
}

TEST_F(NativeSites, AFrameCalledThroughAPointerIsUnwound) {
  static const volatile auto kRead = &ReadInFixedFrame;
  const StackSlice slice = SliceOf([](int pipe) { kRead(pipe); });
  const std::string caller = At("operator", __LINE__ - 1);
  EXPECT_EQ(TwoInnermost(slice), (std::vector{At("ReadInFixedFrame", kFixedReadLine), caller}));
}

TEST_F(NativeSites, ALeafLosesAtMostItsCaller) {
  static char byte;
  const StackSlice slice = SliceOf([](int pipe) { ReadInLeaf(pipe, &byte); });
  std::vector expected{At("operator", __LINE__ - 1)};
  if (!kIsArm) expected.insert(expected.begin(), At("ReadInLeaf", kLeafLine));
  auto frames = OwnFrames(symbolizer_.Symbolize(symbolizer_.Unwind(slice), Detail::kLines));
  ASSERT_GT(frames.size(), expected.size());
  frames.resize(expected.size());
  EXPECT_EQ(frames, expected);
}

TEST_F(NativeSites, ASignedReturnAddressIsFollowed) {
  const auto has_caller = [this](const std::vector<uint64_t>& addresses,
                                 const std::string& caller) {
    const auto frames = OwnFrames(symbolizer_.Symbolize(addresses, Detail::kLines));
    const std::vector pair{At("CallSigned", kSignedLine), caller};
    return std::search(frames.begin(), frames.end(), pair.begin(), pair.end()) != frames.end();
  };
  const uint32_t site = CallSigned(Reduce) - 1;
  EXPECT_TRUE(has_caller(sink.sites.at(site).native, At("TestBody", __LINE__ - 1)));
  const StackSlice slice = SliceOf([](int pipe) { CallSigned(std::bind(ReadInFixedFrame, pipe)); });
  EXPECT_TRUE(has_caller(symbolizer_.Unwind(slice), At("operator", __LINE__ - 1)));
}

TEST_F(NativeSites, AShorterSliceOnlyLosesOuterFrames) {
  StackSlice slice = SliceOf(ReadInFixedFrame);
  const std::vector<uint64_t> addresses = symbolizer_.Unwind(slice);
  EXPECT_GT(addresses.size(), 3);
  while (!slice.bytes.empty()) {
    slice.bytes.resize(slice.bytes.size() / 2);
    const std::vector<uint64_t> fewer = symbolizer_.Unwind(slice);
    ASSERT_LE(fewer.size(), addresses.size());
    EXPECT_TRUE(std::equal(fewer.begin(), fewer.end(), addresses.begin()));
  }
}

}  // namespace
}  // namespace lockstep
