#pragma once

#include <string_view>

#include "collector/model/call.h"

// The usual fix for each kind of fault, in a line or two.
namespace lockstep::advice {

inline constexpr std::string_view kKeys =
    "Every rank must reduce the same keys in the same order. If a rank lacks a key, reduce a zero.";
inline constexpr std::string_view kKeyOrder =
    "Values are summed by position, not by name. Loop over the keys in sorted order.";
inline constexpr std::string_view kCallOrder =
    "Every rank must make its collective calls in the same order.";
inline constexpr std::string_view kConditionalCall =
    "Every rank of the group must make this call. Move it out of code that only some ranks run, or "
    "agree on the condition first with a broadcast or an all_reduce.";
inline constexpr std::string_view kUnevenSteps =
    "Every rank must run backward() equally often and through the same modules. Even out the "
    "batches (DistributedSampler, drop_last), or wrap the loop in Join.";
inline constexpr std::string_view kCutGraph =
    "Every rank must run backward() through the result of this forward call. Compute the result "
    "from its input even when it is empty, because a new tensor is not connected to the graph.";
inline constexpr std::string_view kMissingGradient =
    "Let every parameter take part in the loss on every rank, if only with a weight of zero.";
inline constexpr std::string_view kSharedGroup =
    "Calls from two threads reach a group in no fixed order. Give each thread a group of its own.";
inline constexpr std::string_view kForgottenGroup =
    "If only these ranks are meant to make the call, pass their group as group=.";
inline constexpr std::string_view kOneStore =
    "Every rank must use the same store and the same prefix. A restart count in a prefix can "
    "differ "
    "between nodes.";
inline constexpr std::string_view kJoinOrder = "Join the groups in the same order on every rank.";
inline constexpr std::string_view kDroppedStep =
    "If one rank drops a step, all ranks must drop it. Agree first with an all_reduce of a flag, "
    "or run the step with a loss of zero.";
inline constexpr std::string_view kNewGroup =
    "Every rank must call new_group and split for every group, in the same order, even for groups "
    "that it is not in.";
inline constexpr std::string_view kWorldSize =
    "Every process must pass the same world size, equal to the number of processes started.";
inline constexpr std::string_view kDuplicateRank =
    "Give each process its own rank: pass the global rank, not the local one, and give each node "
    "its own --node-rank.";
inline constexpr std::string_view kNeverJoined =
    "Start as many processes as the world size says, and check that each reaches the same address "
    "and port.";
inline constexpr std::string_view kSlowToJoin =
    "Find out what the absent rank is doing before it joins. Every rank must reach this call.";
inline constexpr std::string_view kNeverForms =
    "Check that the hosts can reach each other, and that NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME "
    "names the right interface.";
inline constexpr std::string_view kRagged =
    "What one rank sends to another must be what that one expects. Exchange the sizes first.";
inline constexpr std::string_view kMessage =
    "A receive must match its send in size and dtype, and messages pair up in order. Send the "
    "shape first if it varies.";
inline constexpr std::string_view kGroupOrder = "Use the groups in the same order on every rank.";
inline constexpr std::string_view kSendFirst =
    "Let one side receive first, or post both together with batch_isend_irecv (one NCCL group).";
inline constexpr std::string_view kCloseOrder =
    "NCCL waits for the other ranks on the host when a group is destroyed. Finish every call "
    "first, and destroy the groups in the same order on every rank.";
inline constexpr std::string_view kLiveGraph =
    "Delete or reset every CUDA graph that captured the group before you destroy it.";
inline constexpr std::string_view kBusyDevice =
    "Look for a kernel before this call that is slow or never ends: run with "
    "CUDA_LAUNCH_BLOCKING=1 to see its line, and look at nvidia-smi on that host.";
inline constexpr std::string_view kDeviceFault =
    "A kernel faulted, and the other ranks only wait for it. Run with CUDA_LAUNCH_BLOCKING=1 to "
    "see its line, and look for Xid errors in dmesg on that host.";
inline constexpr std::string_view kLaunchBoundary =
    "Put the same calls between ncclGroupStart and ncclGroupEnd on every rank.";
inline constexpr std::string_view kStalled =
    "The other ranks are only waiting. Look at what the absent rank is doing. If that is meant to "
    "take this long, raise --stall-after and the group's timeout.";
inline constexpr std::string_view kStopped = "Resume it with `kill -CONT`, or detach the debugger.";
inline constexpr std::string_view kUnreachable =
    "Check that the host is up and can reach the collector. Its ranks will then send their latest "
    "records again.";
inline constexpr std::string_view kUnseen =
    "Check that its host is up, and that the process runs with lockstep and reaches the collector.";
inline constexpr std::string_view kAbsentFromDump =
    "The other ranks are only waiting. Look in the absent rank's log for an error or a slow step, "
    "or run "
    "the job under lockstep to see its stack.";
inline constexpr std::string_view kNoSnapshot =
    "Run `lockstep attach --save DIR` on every host of the job, then `lockstep analyze DIR`.";
inline constexpr std::string_view kNoDump =
    "Gather the dumps from every host. A rank that wrote none has often crashed or been killed: "
    "look in its log.";
inline constexpr std::string_view kTransport =
    "The calls agree, so suspect the network or a GPU: look for Xid errors in dmesg, and run again "
    "with NCCL_DEBUG=INFO.";
inline constexpr std::string_view kDevice =
    "Its peers finished this call, so suspect that rank's GPU or link: look at nvidia-smi and for "
    "Xid errors in dmesg on its host.";
inline constexpr std::string_view kException =
    "Fix this exception. The other ranks' errors and hangs follow from it.";
inline constexpr std::string_view kHandledException =
    "The exception came first, and only this rank knows of it. Fix it, and make no collective call "
    "in an `except` or a `finally` that one rank can reach alone.";
inline constexpr std::string_view kCaughtAlone =
    "A rank that catches an exception leaves out calls that the others still make. Let all ranks "
    "all_reduce a flag before those calls, and skip or retry together.";
inline constexpr std::string_view kAgreeOnSignal =
    "A signal reaches each rank at a different moment. Let the handler set a flag, and all_reduce "
    "that "
    "flag once a step before any rank acts on it.";
inline constexpr std::string_view kRegistrationOrder =
    "DDP copies parameters and buffers by position, not by name. Register them in the same order "
    "on "
    "every rank, for example by sorting the names first.";
inline constexpr std::string_view kSameModules =
    "Every rank must run the same sharded modules in the same order. Run a module that has no "
    "input "
    "on an empty tensor, or shard only its parent.";
inline constexpr std::string_view kAwait =
    "Keep the handle and call wait() on it before you use the tensor, or drop async_op=True.";
inline constexpr std::string_view kUnusedParameters =
    "Some parameters got no gradient. Pass find_unused_parameters=True to DDP, or let every "
    "parameter take part in the loss on every rank.";
inline constexpr std::string_view kMarkedTwice =
    "A parameter got two gradients in one backward(). Use checkpoint(..., use_reentrant=False), or "
    "pass static_graph=True to DDP.";
inline constexpr std::string_view kLeftEarly =
    "All ranks must stop together. Decide on one rank and broadcast the decision, and give every "
    "rank the same number of batches.";
inline constexpr std::string_view kCrash =
    "Run with PYTHONFAULTHANDLER=1 or keep a core dump to see where it crashed.";
inline constexpr std::string_view kKilled =
    "A SIGKILL from outside the job usually comes from the kernel's out-of-memory killer. Look in "
    "dmesg "
    "and "
    "at the job's memory limit.";
inline constexpr std::string_view kVanished =
    "Its host or container has probably gone down, or been cut off. Look at the scheduler's log.";
inline constexpr std::string_view kSignalled = "Find out what sent the signal to that rank alone.";
inline constexpr std::string_view kPrivateKeys =
    "This is fine if each rank loops over its own data. If these strings say which value is being "
    "combined, have every rank loop over the same sorted list.";

constexpr std::string_view ForDifference(Difference difference) {
  switch (difference) {
    case Difference::kCount:
      return "Every rank must pass the same number of elements. Pad to a common size, or use "
             "all_gather_object for uneven data.";
    case Difference::kDtype:
    case Difference::kDtypeOfEqualBytes:
      return "Every rank must pass the same dtype. Cast the tensor just before the call.";
    case Difference::kReduction:
      return "Every rank must pass the same reduction.";
    case Difference::kRoot:
      return "Every rank must name the same root. In PyTorch, src and dst are global ranks.";
    case Difference::kCapture:
      return "Either every rank captures a call in a CUDA graph, or none does.";
    case Difference::kGraph:
      return "Every rank must replay the same graph. Choose it from a value that all ranks share.";
    default:
      return kCallOrder;
  }
}

}  // namespace lockstep::advice
