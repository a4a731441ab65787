// probes NAME: one rank of a probe. The ranks meet through the file `board` in the current folder.
#include "harness.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

namespace probes {
namespace {

constexpr int kMostRanks = 4;
constexpr double kPollSeconds = 0.002;

// Consecutive exchanges use alternate rows, since a rank can be one exchange ahead of the others.
struct Board {
  std::atomic<bool> is_claimed;
  std::atomic<bool> is_over;
  std::atomic<int> arrivals;
  int values[2][kMostRanks];
  ncclUniqueId id;
};
Board* board;

std::map<std::string, void (*)()>& AllProbes() {
  static std::map<std::string, void (*)()> all;
  return all;
}

double Setting(const char* name, double otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atof(text) : otherwise;
}

[[noreturn]] void Park() {
  while (true) pause();
}

Board* OpenBoard() {
  const int file = open("board", O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, sizeof(Board)) != 0) return nullptr;
  void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Board*>(memory);
}

}  // namespace

Probe::Probe(const char* name, void (*run)()) { AllProbes()[name] = run; }

void Conclude(Verdict verdict, const std::string& seen) {
  constexpr const char* kWords[] = {"confirmed", "refuted", "could not run", "failed"};
  if (!board->is_claimed.exchange(true)) {
    dprintf(STDOUT_FILENO, "verdict: %s: %s\n", kWords[static_cast<int>(verdict)], seen.c_str());
    board->is_over = true;
  }
  Park();
}

void ConfirmIf(bool holds, const std::string& seen) {
  Conclude(holds ? Verdict::kConfirmed : Verdict::kRefuted, seen);
}

void IfStuck(Verdict verdict, const char* seen) {
  std::thread([=] {
    Sleep(3 * HangSeconds());
    Conclude(verdict, seen);
  }).detach();
}

void Log(const char* text) { dprintf(STDOUT_FILENO, "%.3f rank %d: %s\n", Now(), Rank(), text); }

void Check(int result, const char* call) {
  if (result == 0) return;
  Conclude(Verdict::kFailed, std::string(call) + " returned " + std::to_string(result) +
                                 " on rank " + std::to_string(Rank()));
}

int Rank() { return static_cast<int>(Setting("RANK", 0)); }
int Ranks() { return static_cast<int>(Setting("WORLD_SIZE", 1)); }

std::vector<int> Exchange(int value) {
  static int exchanges = 0;
  int* row = board->values[++exchanges % 2];
  row[Rank()] = value;
  ++board->arrivals;
  while (board->arrivals < exchanges * Ranks()) Sleep(kPollSeconds);
  return {row, row + Ranks()};
}

void Barrier() { Exchange(0); }

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Sleep(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

double HangSeconds() { return 2 * Setting("PROBE_PATIENCE", 1); }

bool Eventually(const std::function<bool()>& condition) {
  for (const double until = Now() + HangSeconds(); Now() < until; Sleep(kPollSeconds)) {
    if (condition()) return true;
  }
  return condition();
}

CUcontext PrimaryContext() {
  static const CUcontext context = [] {
    CUcontext primary = nullptr;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
    return primary;
  }();
  return context;
}

void UseDevice() { Check(cuCtxSetCurrent(PrimaryContext()), "cuCtxSetCurrent"); }

CUstream NewStream() {
  UseDevice();
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

CUevent NewEvent() {
  UseDevice();
  CUevent event = nullptr;
  CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUevent RecordEvent(CUstream stream) {
  const CUevent event = NewEvent();
  CHECK(cuEventRecord(event, stream));
  return event;
}

Buffer::Buffer(size_t count, float value) : count_(count) {
  UseDevice();
  const std::vector<float> values(count, value);
  const size_t bytes = count * sizeof(float);
  CHECK(cuMemAlloc(&address_, bytes));
  CHECK(cuMemcpy(address_, reinterpret_cast<CUdeviceptr>(values.data()), bytes));
  CHECK(cuStreamSynchronize(nullptr));
}

std::vector<float> Buffer::Read() const {
  std::vector<float> values(count_);
  CHECK(cuMemcpy(reinterpret_cast<CUdeviceptr>(values.data()), address_, count_ * sizeof(float)));
  return values;
}

bool Buffer::Holds(float value) const { return Read() == std::vector<float>(count_, value); }

ncclUniqueId SharedId() {
  if (Rank() == 0) CHECK(ncclGetUniqueId(&board->id));
  Barrier();
  const ncclUniqueId id = board->id;
  Barrier();
  return id;
}

ncclResult_t Settle(ncclComm_t comm, ncclResult_t result) {
  while (result == ncclInProgress) Check(ncclCommGetAsyncError(comm, &result), "GetAsyncError");
  return result;
}

ncclComm_t NewCommunicator(bool blocking) {
  UseDevice();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  ncclComm_t comm = nullptr;
  Log("ncclCommInitRankConfig");
  const ncclResult_t began = ncclCommInitRankConfig(&comm, Ranks(), SharedId(), Rank(), &config);
  CHECK(Settle(comm, began));
  return comm;
}

ncclResult_t AllReduce(const Buffer& buffer, ncclComm_t comm, CUstream stream) {
  return ncclAllReduce(buffer.data(), buffer.data(), buffer.count(), ncclFloat, ncclSum, comm,
                       stream);
}

void WarmUp(ncclComm_t comm, CUstream stream, size_t count) {
  CHECK(Settle(comm, AllReduce(Buffer(count), comm, stream)));
  CHECK(cuStreamSynchronize(stream));
  Barrier();
}

}  // namespace probes

int main(int argc, char** argv) {
  using namespace probes;
  if (argc != 2 || !AllProbes().contains(argv[1]) || Ranks() > kMostRanks) {
    std::fputs("usage: probes NAME, with RANK and a WORLD_SIZE of 4 at most. Names:\n", stderr);
    for (const auto& probe : AllProbes()) std::fprintf(stderr, "  %s\n", probe.first.c_str());
    return 2;
  }
  board = OpenBoard();
  if (board == nullptr) return std::perror("probes: cannot map ./board"), 2;
  // No teardown, which would wait for the kernels that a probe has left hanging.
  std::thread([] {
    while (!board->is_over) Sleep(kPollSeconds);
    _exit(0);
  }).detach();
  AllProbes()[argv[1]]();
  Park();
}
