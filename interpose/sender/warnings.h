#pragma once

#include <set>
#include <string>

namespace lockstep {

enum class Loss { kCollector, kTrace, kOverrun, kSetting };

// Says each kind of loss once, on the job's stderr. Launchers and other processes that join no
// group stay silent.
class Warnings {
 public:
  explicit Warnings(int pid) : pid_(pid) {}

  void Say(Loss loss, const std::string& text);
  void SetIsRank();
  // Whoever reads the job's stderr sees it end only once we let go.
  static void ReleaseStderr();

 private:
  void Flush();

  const int pid_;
  bool is_rank_ = false;
  std::set<Loss> known_;
  std::string unsaid_;
};

}  // namespace lockstep
