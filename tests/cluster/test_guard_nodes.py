"""`run --guard` on hosts that share nothing but the key."""

from e2e.product import LOCKSTEP, analyze
from shim.conftest import built  # noqa: F401
from shim.harness import GPULESS


def test_tasks_are_guarded_together_and_outlive_a_partition(start, hosts, built, tmp_path):  # noqa: F811
    run = [LOCKSTEP, "run", "--guard", "--trace-dir", "t", "--", GPULESS, built("guarded")]
    tasks = [
        start(
            *hosts[rank].command(*run, "node", rank, tmp_path / "id"),
            RANK=rank,
            WORLD_SIZE=2,
            MASTER_ADDR="node0",
            MASTER_PORT=29500,
        ).await_output("has the id")
        for rank in (0, 1)
    ]
    tasks[0].await_output("paused")
    assert not any("unguarded" in task.stderr for task in tasks)
    # The stand-in's own traffic is in shared memory, so only lockstep is cut off.
    hosts[1].plug("down")
    tasks[1].await_output("unguarded")
    hosts[1].plug("up")
    tasks[0].type_line()
    for task in tasks:
        assert "goes on unguarded" in task.finish().stderr
    assert analyze(hosts[0].folder / "t")["findings"][0]["kind"] == "mismatch"
