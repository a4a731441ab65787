"""Replays of CUDA graphs, and calls that close a communicator."""

from __future__ import annotations

import pytest
from shim.harness import Start, fields, own_frame


def test_a_replay_describes_its_graph_and_enters_its_messages(start_c: Start) -> None:
    fingerprints = []
    for rank, message in zip(start_c("graphs", "replays").finish().ranks(), ("send", "recv")):
        replayed = [call for call in rank.calls if call["completion"] != "CAPTURED"]
        assert fields(replayed, "operation", "count", "launched_with_previous") == [
            *[("graph_launch", 2, False)] * 3,
            ("graph_launch", 1, False),
            (message, 5, True),
            (message, 5, False),
        ]
        assert fields(replayed[4:], "position", "dtype") == [(2, "int32"), (3, "int32")]
        assert all("cuGraphLaunch" in own_frame(call["stack"])["source"] for call in replayed)
        graphs = [call["graph"] for call in replayed[:4]]
        assert fields(graphs, "bytes", "ordinal") == [("12", 1), ("12", 2), ("12", 3), ("16", 4)]
        fingerprints.append([graph["fingerprint"] for graph in graphs])
        assert rank.unfinished() == []
        assert fields(rank.all("close"), "live_graphs") == [(0,)]
    first, swapped, same_as_first, other = fingerprints[0]
    assert first == same_as_first and len({first, swapped, other}) == 3
    assert fingerprints[0] == fingerprints[1]


def test_a_destroy_that_waits_for_graphs(start_c: Start) -> None:
    job = start_c("graphs", "alive_at_destroy")
    job.expect("destroying")
    rank = job.await_rank(lambda each: each.all("close") and each.all("group")[0]["rank"] == 0)
    assert fields(rank.all("close"), "thread", "operation", "live_graphs") == [(1, "destroy", 2)]
    frames = rank.all("close")[0]["graph_stack"]["frames"]
    assert any("// Captured." in frame["source"] for frame in frames)
    assert rank.all("close_end") == []
    job.resume()
    assert job.finish().ranks()[0].all("close_end") == [{"group": 1}]


@pytest.mark.parametrize(
    ("scenario", "settings", "closes"),
    [
        ("destroy", {"GPULESS_NCCL_VERSION": 22809}, [("destroy", True)]),
        ("destroy", {"NCCL_HOSTID": "node"}, [("destroy", False)]),
        ("finalize_and_destroy", {"GPULESS_NCCL_VERSION": 22809},
         [("finalize", False), ("destroy", False)]),
        ("finalize_and_destroy", {"GPULESS_NCCL_VERSION": 23203},
         [("finalize", True), ("destroy", False)]),
    ],
)  # fmt: skip
def test_which_close_waits_for_the_peers_on_its_host(
    start_c: Start, scenario: str, settings: dict[str, object], closes: list[tuple[str, bool]]
) -> None:
    rank = start_c("graphs", scenario, **settings).finish().ranks()[0]
    assert fields(rank.all("close"), "operation", "waits_for_host_peers") == closes
    order = [name for record in rank.records for name in record if name.startswith("close")]
    assert order == ["close", "close_end"] * len(closes)
