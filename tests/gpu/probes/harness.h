// What the probes share. A probe runs in each of its ranks, without lockstep, and the first rank to
// conclude ends them all. tests/gpu/facts.py says what each probe claims.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Logs the call, so that the output of a probe that hangs ends with the call that it hangs in.
#define CHECK(call) probes::Check((probes::Log(#call), (call)), #call)

namespace probes {

// A global of this type adds a probe.
struct Probe {
  Probe(const char* name, void (*run)());
};

// kFailed means that the probe itself went wrong.
enum class Verdict { kConfirmed, kRefuted, kCouldNotRun, kFailed };

[[noreturn]] void Conclude(Verdict verdict, const std::string& seen);
[[noreturn]] void ConfirmIf(bool holds, const std::string& seen);
// Concludes in the caller's place, if no rank has done so after three times HangSeconds().
void IfStuck(Verdict verdict, const char* seen);
void Log(const char* text);
void Check(int result, const char* call);

int Rank();
int Ranks();
// Each rank's value, once all have given theirs.
std::vector<int> Exchange(int value);
void Barrier();

double Now();
void Sleep(double seconds);
// What takes longer than this counts as hanging.
double HangSeconds();
bool Eventually(const std::function<bool()>& condition);

CUcontext PrimaryContext();
void UseDevice();
CUstream NewStream();
CUevent NewEvent();
CUevent RecordEvent(CUstream stream);

class Buffer {
 public:
  // By default rank r holds r + 1, so two ranks sum to 3.
  explicit Buffer(size_t count = 16, float value = static_cast<float>(Rank() + 1));
  float* data() const { return reinterpret_cast<float*>(address_); }
  size_t count() const { return count_; }
  std::vector<float> Read() const;
  bool Holds(float value) const;

 private:
  CUdeviceptr address_ = 0;
  size_t count_;
};

// Rank 0 makes it, and every rank must ask for it.
ncclUniqueId SharedId();
ncclComm_t NewCommunicator(bool blocking = true);
// Waits until a call on a nonblocking communicator is no longer in progress.
ncclResult_t Settle(ncclComm_t comm, ncclResult_t result);
ncclResult_t AllReduce(const Buffer& buffer, ncclComm_t comm, CUstream stream);
// Makes the calls that connect and load kernels, so that later ones do not block the host.
void WarmUp(ncclComm_t comm, CUstream stream, size_t count = 16);

}  // namespace probes
