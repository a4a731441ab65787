#include "viewer/doctor/collector_check.h"

#include <chrono>
#include <thread>

#include "proto/key.h"
#include "viewer/console/link.h"

namespace lockstep::doctor {
namespace {

bool Answers(console::Link& link) {
  using namespace std::chrono_literals;
  const auto until = std::chrono::steady_clock::now() + 3s;
  while (!link.IsRefused() && std::chrono::steady_clock::now() < until) {
    if (link.Exchange({})) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

void CheckKeyAlone(Checkup& checkup) {
  try {
    LoadKey();
  } catch (const InputError& error) {
    checkup.AddNote("There is no usable key, which a job on several hosts needs.", error.what());
  }
}

}  // namespace

void CheckCollector(const std::string& address, bool insecure, Checkup& checkup) {
  if (address.empty()) {
    checkup.parts.push_back({"Collector", "embedded"});
    if (!insecure) CheckKeyAlone(checkup);
    return;
  }
  Row& part = checkup.parts.emplace_back(Row{"Collector", "untested", address});
  try {
    console::Link link(Endpoint::At(address, insecure));
    if (Answers(link)) {
      part[1] = "answers";
    } else if (link.IsRefused()) {
      part[1] = "refuses";
      checkup.AddProblem("The collector refuses this host's key, or it is another kind of server.",
                         "Set LOCKSTEP_KEY to what `lockstep key` prints on the collector's host, "
                         "and use --insecure at both ends or at neither.");
    } else {
      part[1] = "silent";
      checkup.AddProblem("No collector answers at " + address + ".",
                         "Start `lockstep collect --listen ADDR` there, on an address that other "
                         "hosts can reach, and open its port.");
    }
  } catch (const InputError& error) {
    checkup.AddProblem("The collector cannot be asked.", error.what());
  }
}

}  // namespace lockstep::doctor
