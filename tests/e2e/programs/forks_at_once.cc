// Links NCCL, and forks as soon as it starts. It fails if a child hangs.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <thread>

int main() {
  constexpr int kChildren = 8;
  constexpr unsigned kPatienceSeconds = 30;
  for (int child = 0; child < kChildren; ++child) {
    if (fork() != 0) continue;
    alarm(kPatienceSeconds);
    std::thread([] {
      for (std::string text; text.size() < 4096; text.shrink_to_fit()) text.append(16, 'x');
    }).join();
    _exit(0);
  }
  bool has_failed = false;
  for (int status = 0; wait(&status) > 0;) has_failed |= status != 0;
  int version = 0;
  return has_failed || ncclGetVersion(&version) != ncclSuccess ? 1 : 0;
}
