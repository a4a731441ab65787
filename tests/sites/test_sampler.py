"""Stacks of other threads, taken without their help."""

import pytest

WAYS_TO_BE_STUCK = {
    "sleeping": ("futex", "stack = probe.await_sample()"),
    "holding_the_gil": ("futex", "stack = probe.await_sample_holding_gil()"),
    "spinning": ("running", "while not probe.sampled.value: pass"),
}


@pytest.mark.parametrize("way", WAYS_TO_BE_STUCK)
def test_a_stuck_main_thread_is_located(python, way):
    activity, statement = WAYS_TO_BE_STUCK[way]
    python.check(f"""
        import os, threading, probe
        def stuck(path):
            {statement}
            return locals().get("stack") or probe.await_sample()
        def idle():
            started.set()
            finished.wait()
        def train():
            for step in [4]:
                return stuck("data.bin")
        started, finished = threading.Event(), threading.Event()
        helper = threading.Thread(target=idle, daemon=True)
        helper.start()
        started.wait()
        probe.library.probe_sample_until(b"stuck", b"{activity}")
        main, other = train()

        assert (main["id"], main["main"]) == (os.getpid(), True)
        assert [frame["line"] for frame in main["frames"]] == [3, 10, 16], main
        assert probe.labels(main) == [("path", "data.bin"), ("step", 4)]
        assert {activity == "running"} or main["slice"] > 0
        assert (other["id"], other["main"]) == (helper.native_id, False)
        assert "idle" in probe.functions(other)
    """)


def test_sampling_survives_threads_that_churn(python):
    python.check("""
        import sys, threading, probe
        def down(depth):
            return sum(down(depth - 1) for _ in "x") if depth else 0
        def churn():
            while sampler.is_alive():
                scope = {"down": down}
                exec("def fresh(): down(150)", scope)
                scope["fresh"]()
                short_lived = threading.Thread(target=down, args=(20,))
                short_lived.start()
                short_lived.join()
        def sample():
            while len(stacks) < 100:
                stack = probe.functions(probe.sample()[0])
                if "churn" in stack:
                    stacks.append(stack)
        stacks = []
        sys.setswitchinterval(0.0005)
        sampler = threading.Thread(target=sample)
        sampler.start()
        churn()
        assert len(stacks) == 100
        assert all(stack[-2:] == ["churn", "<module>"] for stack in stacks)
    """)


def test_the_spawn_index_is_found_in_a_forked_child(python):
    python.write_torch("multiprocessing/spawn.py", "def _wrap(fn, i): return fn()")
    python.check("""
        import os, probe
        from concurrent.futures import ThreadPoolExecutor
        from torch.multiprocessing.spawn import _wrap
        def ask():
            with ThreadPoolExecutor() as pool:
                return pool.submit(probe.spawn_index).result()
        if os.fork():
            os._exit(os.wait()[1] != 0)
        assert ask() is None
        assert _wrap(ask, 5) == 5
    """)
