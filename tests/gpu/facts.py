"""What lockstep assumes of NCCL and CUDA, from reading their source and headers alone.

The probe of each name is in probes/. Those that may upset the GPU come last.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fact:
    name: str
    claim: str
    ranks: int = 2
    # Why the stand-in refutes it. Without this, the stand-in too has to confirm it.
    stand_in_lacks: str = ""
    stand_in_variables: dict = field(default_factory=dict)
    # Why there is no probe.
    out_of_reach: str = ""


FACTS = [
    # The events that mark a call's start and end.
    Fact("end-marker", "An event behind a call is pending until the call ends."),
    Fact("end-on-legacy-stream", "An event marks a call's end on the legacy stream too."),
    Fact("end-on-thread-stream", "An event marks a call's end on the per-thread stream too."),
    Fact(
        "end-when-nonblocking", "An event marks a nonblocking call's end once NCCL reports success."
    ),
    Fact("early-when-in-progress", "An event recorded while a launch is in progress fires early."),
    Fact("start-marker", "An event ahead of a call fires when the stream reaches the call."),
    Fact("unrecorded-event", "An event that was never recorded reads as complete.", ranks=1),
    Fact("end-after-abort", "An abort makes a pending call's event fire."),
    Fact("query-during-capture", "Only a relaxed query spares another thread's capture.", ranks=1),
    Fact("query-at-exit", "A query at exit succeeds, or says that CUDA has shut down.", ranks=1),
    Fact(
        "query-during-free",
        "A query blocks while the job waits to free device memory.",
        stand_in_variables={"GPULESS_BLOCKING_QUERY": "1"},
    ),
    Fact("query-during-device-wait", "A query returns while the job synchronises the device."),
    Fact("query-during-stream-wait", "A query returns while the job synchronises a stream."),
    Fact("query-during-event-wait", "A query returns while the job synchronises an event."),
    Fact("query-during-copy", "A query returns while the job waits to copy to the host."),
    # Communicators.
    Fact(
        "shared-gpu-pace",
        "A collective takes milliseconds when its ranks share a GPU.",
        stand_in_lacks="a GPU to take turns on",
    ),
    Fact(
        "fixed-id",
        "With NCCL_COMM_ID, different memberships have the same id.",
        ranks=3,
        stand_in_lacks="NCCL_COMM_ID",
    ),
    Fact("size-inside-group", "Until its group ends, a new communicator gives size and rank 0."),
    Fact("late-split-handle", "NCCL stores a nonblocking split's handle after the call returns."),
    Fact("shrink-hash", "Two equal shrinks of one parent get the same hash.", ranks=3),
    Fact("one-sided-set-up", "The first one-sided call waits for all ranks."),
    # Which calls pair.
    Fact("empty-collective", "A collective of no elements takes no position."),
    Fact("nonblocking-simulation", "On a nonblocking communicator a simulated group really runs."),
    Fact("send-alone", "Once connected, a small send finishes without its receive."),
    Fact(
        "broadcast-alone",
        "The root of a small broadcast finishes alone.",
        stand_in_lacks="roots that finish early",
    ),
    Fact(
        "reduce-alone",
        "A sender in a small reduce finishes without the root.",
        stand_in_lacks="members that finish early",
    ),
    Fact("gather-alone", "A sender in a small gather finishes without the root."),
    Fact("scatter-alone", "The root of a small scatter finishes alone."),
    Fact("all-to-all-with-messages", "An all-to-all pairs with a peer's sends and receives."),
    Fact("gather-with-send", "A gather's root pairs with a peer's send."),
    Fact("scatter-with-receive", "A scatter's root pairs with a peer's receive."),
    Fact("other-buffers", "In-place ncclBcast pairs with out-of-place ncclBroadcast."),
    Fact("other-moved-type", "A broadcast of equal bytes works though the types differ."),
    # Two communicators that two ranks use in opposite orders.
    Fact("order-on-two-streams", "Opposite orders finish on separate streams."),
    Fact("order-on-one-stream", "Opposite orders deadlock on one stream."),
    Fact(
        "order-when-sharing",
        "Opposite orders deadlock if the two share resources.",
        stand_in_lacks="shared resources",
    ),
    Fact("order-at-first-use", "Opposite orders deadlock if the calls must first connect."),
    # Calls that differ. To go wrong is to hang, or to give wrong numbers or a late error.
    Fact("other-reduction", "Unequal reductions raise no error."),
    Fact("other-reduced-type", "Unequal types in a reduction raise no error."),
    Fact("other-root", "Unequal roots are accepted, and go wrong."),
    Fact("other-operation", "Unequal operations are accepted, and go wrong."),
    Fact("other-size", "Unequal sizes are accepted, and go wrong."),
    Fact(
        "oversized-message",
        "Over sockets, a message that is too long gives an error.",
        stand_in_lacks="sockets",
    ),
    Fact("other-grouping", "Equal collectives in unequal groups can hang or corrupt."),
    Fact(
        "captured-on-one-rank",
        "A collective that only one rank captures in a graph goes wrong.",
        stand_in_lacks="NCCL's separate path for captured calls",
    ),
    Fact(
        "sticky-error",
        "After a fault in a kernel, every query returns its error.",
        ranks=1,
        stand_in_lacks="a way to run this kernel",
    ),
    Fact(
        "clipped-on-infiniband",
        "Over InfiniBand, a message that is too long is clipped silently.",
        out_of_reach="It needs an InfiniBand network.",
    ),
    Fact(
        "mismatches-over-nvlink",
        "Over NVLink and shared memory, unequal calls also hang or corrupt.",
        out_of_reach="Ranks that share a GPU can only use sockets.",
    ),
    Fact(
        "empty-collective-before-2.20",
        "Before NCCL 2.20, a collective of no elements was queued and moved nothing.",
        out_of_reach="No such NCCL was built for CUDA 13.",
    ),
]
