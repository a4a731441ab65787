#include "interpose/attach/access.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "interpose/attach/procfs.h"
#include "interpose/attach/remote_memory.h"

namespace lockstep::attach {
namespace {

constexpr int kYamaForbidsAll = 3;

bool HasTraceCapability() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
  return syscall(SYS_capget, &header, sets) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE)) != 0;
}

std::string HowToGainRights(const Restrictions& restrictions) {
  if (restrictions.in_kubernetes) {
    return "Add SYS_PTRACE to the container's securityContext.capabilities.add, and run lockstep "
           "as root there. For a pod that is running, use `kubectl debug -it POD --target "
           "CONTAINER --profile general --image IMAGE`, with an image that has lockstep.";
  }
  if (restrictions.in_container) {
    return "Start the container with `docker run --cap-add SYS_PTRACE`, and run lockstep as root "
           "there. For one that is running, use `docker exec --privileged -u root CONTAINER "
           "lockstep attach`, or `sudo lockstep attach` on the host.";
  }
  return "Run `sudo \"$(command -v lockstep)\" attach`.";
}

}  // namespace

Restrictions Restrictions::Here() {
  const std::string scope = ReadWhole("/proc/sys/kernel/yama/ptrace_scope");
  return {
      .yama_scope = static_cast<int>(ParseNumber(scope.substr(0, 1)).value_or(0)),
      .may_trace_all = HasTraceCapability(),
      .is_call_forbidden = RemoteMemory(getpid()).IsRefused(),
      .in_container = access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0,
      .in_kubernetes = std::getenv("KUBERNETES_SERVICE_HOST") != nullptr};
}

std::optional<Obstacle> FindObstacle(const Restrictions& restrictions) {
  if (restrictions.is_call_forbidden) {
    const bool is_contained = restrictions.in_container || restrictions.in_kubernetes;
    return {{"a seccomp filter forbids process_vm_readv",
             is_contained ? HowToGainRights(restrictions)
                          : "Run lockstep from a shell outside the sandbox."}};
  }
  const std::string setting =
      "kernel.yama.ptrace_scope is " + std::to_string(restrictions.yama_scope);
  if (restrictions.yama_scope >= kYamaForbidsAll) {
    return {{setting + ", which lets no process read another",
             "Only a reboot lowers it. Start the job with `lockstep run` instead."}};
  }
  if (restrictions.yama_scope == 0 || restrictions.may_trace_all) return std::nullopt;
  return {{setting + ", which keeps users from reading their own processes",
           HowToGainRights(restrictions) +
               " Or have `sysctl kernel.yama.ptrace_scope=0` run as root on the host."}};
}

Obstacle ExplainRefusal(const Restrictions& restrictions, bool is_own_process) {
  if (!is_own_process && !restrictions.may_trace_all)
    return {"it belongs to another user", HowToGainRights(restrictions)};
  if (std::optional<Obstacle> obstacle = FindObstacle(restrictions)) return *obstacle;
  if (restrictions.may_trace_all) {
    return {"a security module such as AppArmor or SELinux forbids ptrace",
            "Allow ptrace in its profile, or start the job with `lockstep run`."};
  }
  return {"it has privileges that lockstep lacks, or a security module forbids ptrace",
          HowToGainRights(restrictions)};
}

}  // namespace lockstep::attach
