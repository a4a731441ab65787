// steps RANKS STEPS [FAULT [MICROSECONDS]]: a plain NCCL job, one process per rank. Each step
// reduces gradients and a loss, and broadcasts weights. In the fourth, which is delayed by
// MICROSECONDS, rank 1 commits FAULT:
//   skip   it leaves out the loss
//   pause  it waits for a line on standard input, or its end
// Rank 0 prints its sum at the end. With STEPS_RANK it is only that rank, and the ranks meet
// through the file STEPS_ID_FILE. With STEPS_LINGER no process ends before standard input does.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace {

constexpr long kFaultyStep = 3;
constexpr size_t kWeights = 16;

void Check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call failed with %d\n", status);
  std::exit(1);
}

void Announce(const char* what) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::printf("%s %.6f\n", what, std::chrono::duration<double>(now).count());
  std::fflush(stdout);
}

void Linger() {
  std::fflush(stdout);
  while (std::getenv("STEPS_LINGER") != nullptr && std::getchar() != EOF) continue;
}

void Train(ncclUniqueId id, int rank, int ranks, long steps, std::string_view fault,
           long delay_us) {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  int* data = nullptr;
  const int share = rank + 1;
  Check(cudaSetDevice(rank));
  Check(cudaStreamCreate(&stream));
  Check(cudaMalloc(&data, (kWeights + 2) * sizeof(int)));
  int* const loss = data + kWeights;
  Check(cudaMemcpy(loss, &share, sizeof share, cudaMemcpyHostToDevice));
  Check(ncclCommInitRank(&comm, ranks, id, rank));

  for (long step = 0; step < steps; ++step) {
    const std::string_view now = rank == 1 && step == kFaultyStep ? fault : "";
    if (step == kFaultyStep) usleep(delay_us);
    if (now == "pause") {
      Announce("pausing");
      char line = 0;
      Check(read(STDIN_FILENO, &line, 1) < 0 ? 1 : 0);  // paused
    }
    Check(ncclAllReduce(data, data, kWeights, ncclInt32, ncclMax, comm, stream));  // gradients
    if (now != "skip") {
      Check(ncclAllReduce(loss, loss + 1, 1, ncclInt32, ncclSum, comm, stream));  // loss
    }
    if (now == "skip") Announce("diverging");
    Check(ncclBroadcast(data, data, kWeights, ncclInt32, 0, comm, stream));  // weights
    Check(cudaStreamSynchronize(stream));
  }
  int sum = 0;
  Check(cudaMemcpy(&sum, loss + 1, sizeof sum, cudaMemcpyDeviceToHost));
  if (rank == 0) std::printf("sum %d\n", sum);
  Linger();
  Check(ncclCommDestroy(comm));
}

ncclUniqueId ShareId(int rank, const std::string& path) {
  ncclUniqueId id;
  if (rank == 0) {
    Check(ncclGetUniqueId(&id));
    std::ofstream(path).write(id.internal, sizeof id);
  }
  while (!std::ifstream(path).read(id.internal, sizeof id)) usleep(1000);
  return id;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const int ranks = std::atoi(argv[1]);
  const auto train = [&](ncclUniqueId id, int rank) {
    Train(id, rank, ranks, std::atol(argv[2]), argc > 3 ? argv[3] : "",
          argc > 4 ? std::atol(argv[4]) : 0);
    return 0;
  };
  if (const char* rank = std::getenv("STEPS_RANK")) {
    return train(ShareId(std::atoi(rank), std::getenv("STEPS_ID_FILE")), std::atoi(rank));
  }
  ncclUniqueId id;
  Check(ncclGetUniqueId(&id));
  for (int rank = 0; rank < ranks; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return train(id, rank);
  }
  Linger();
  for (int status = 0; wait(&status) > 0;) Check(status);
}
