"""Sites and labels, as a hook sees them."""

from pathlib import Path

import pytest

RANDOM_LOOPS = Path(__file__).parent / "programs/random_loops.py"


@pytest.mark.parametrize("arguments", [(1, 16), (2, 5, "trace"), (2, 3, "opcodes")], ids=str)
def test_random_programs_give_their_known_lines_and_targets(python, arguments):
    result = python.run(RANDOM_LOOPS, *arguments)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 0


def test_a_site_is_defined_once_with_its_frames_and_labels(python):
    python.check("""
        import probe
        class Meter:
            def __init__(self, tag, value, *, unit):
                self.site = probe.capture()
                self.describe = lambda: unit
        def average(logs):
            for name, value in logs.items():
                seen.append(Meter(name, 3, unit="ms").site)
        seen = []
        for step in range(200):
            average({"loss": 0.5, "acc": 0.25})

        last = seen[-1]
        assert probe.limitation() == ""
        assert [tuple(frame.values()) for frame in last["frames"]] == [
            (__file__, "__init__", 4, []),
            (__file__, "average", 8, [7]),
            (__file__, "<module>", 11, [10]),
        ], last
        assert last["labels"] == [
            [0, "tag", "acc"], [0, "unit", "ms"], [1, "name", "acc"], [2, "step", 199]
        ], last
        assert last["user"] and last["native"] > 3
        assert len({stack["site"] for stack in seen}) == 1
        assert last["defined"] == 4  # The site and three texts.
    """)


def test_only_exact_strings_and_small_integers_are_labels(python):
    python.check(r"""
        import enum, probe
        class Key(str): pass
        def label(value):
            def loop(items):
                for item in items:
                    return dict(probe.labels(probe.capture())).get("item")
            return loop([value])
        for kept in ("", "é", "損失", "🙂", "a\0b", 0, -1, 2**30, -2**59):
            assert label(kept) == kept, kept
        for absent in (Key("k"), b"k", True, 1.0, None, 2**60, enum.IntEnum("E", "a").a, ("k",)):
            assert label(absent) is None, absent
        assert label("x" * 1000) == "x" * 64
        assert label("損" * 30) == "損" * 21
        assert label("a\ud800") == "a\ufffd"

        def unbound():
            for gone in ["k"]:
                del gone
                return probe.labels(probe.capture())
        assert unbound() == []
        for gone in ["k"]:
            del gone
            assert probe.labels(probe.capture()) == []
        class Body:
            for field in ["f"]:
                assert probe.labels(probe.capture()) == [("field", "f")]
    """)


def test_outer_counters_displace_outer_strings(python):
    python.check("""
        import probe
        def log(a, b, c, d, e, f, g, h, i):
            return probe.labels(probe.capture())
        def one():
            for step in [7]:
                return log(*"abcdefghi")
        def five():
            for p, q, r, s, t in [range(5)]:
                return log(*"abcdefghi")
        assert one() == [*zip("abcdefg", "abcdefg"), ("step", 7)]
        assert five() == [*zip("abcd", "abcd"), *zip("pqrs", range(4))]
    """)


def test_labels_can_be_turned_off(python):
    program = """
        import probe
        for key in ["k"]:
            for stack in (probe.capture(), probe.current_stack()):
                assert stack["labels"] == [] and stack["frames"][0]["loops"] == [2]
    """
    python.check(program, LOCKSTEP_LABELS="0")


def test_torch_and_the_standard_library_give_frames_but_no_labels(python):
    each = """
        def each(name, function, results):
            for key in ["k"]:
                results.put(function())
    """
    python.write_torch("loops.py", each)
    python.write("mine/torch/loops.py", each)
    python.check("""
        import queue, threading, probe, torch.loops, mine.torch.loops
        def under(each):
            results = queue.Queue()
            threading.Thread(target=each, args=("n", probe.capture, results)).start()
            return results.get()
        stack = under(torch.loops.each)
        assert probe.functions(stack) == ["each", "run", "_bootstrap_inner", "_bootstrap"]
        assert [name for name, _ in probe.labels(stack)] == ["thread"] and not stack["user"]
        stack = under(mine.torch.loops.each)
        assert probe.labels(stack)[:-1] == [("key", "k"), ("name", "n")] and stack["user"]
    """)


def test_recycled_code_addresses_give_their_own_sites(python):
    python.check(r"""
        import probe
        addresses = set()
        for i in range(300):
            gap, name, file = i % 2, f"k{i // 2 % 3}", f"<f{i // 6 % 2}>"
            source = f"for {name} in 'x':" + "\n" * (gap + 1) + " stack = probe.capture()"
            code = compile(source, file, "exec")
            addresses.add(id(code))
            exec(code)
            del code
            assert (stack["frames"][0]["file"], stack["frames"][0]["line"]) == (file, 2 + gap)
            assert probe.labels(stack)[0] == (name, "x")
        assert len(addresses) < 100
        assert stack["defined"] == 12 + 1
    """)


def test_deep_recursion_keeps_both_ends(python):
    python.check("""
        import probe
        def down(depth):
            return down(depth - 1) if depth else probe.capture()
        def outer(depth):
            for step in [3]:
                return down(depth)
        for depth in (124, 125, 126, 157, 900):
            stack = outer(depth)
            downs = min(depth + 1, 126)
            assert probe.functions(stack) == ["down"] * downs + ["outer", "<module>"]
            assert stack["labels"][0] == [downs, "step", 3]
    """)


def test_relative_file_names_become_absolute(python):
    python.write("sub/script.py", "import probe; stack = probe.capture()")
    python.write("moving.py", "import os, probe; os.chdir('sub'); stack = probe.capture()")
    python.check("""
        import os, runpy
        for name in ("./sub/script.py", "moving.py"):
            path = os.path.abspath(name)
            assert runpy.run_path(name)["stack"]["frames"][0]["file"] == path
    """)


def test_threads_stay_right_while_tables_fill_and_are_forgotten(current_python):
    current_python.check("""
        from concurrent.futures import ThreadPoolExecutor
        import probe
        def work(thread):
            for key in (f"{thread}-{i}" for i in range(5600)):
                stack = probe.capture()
                assert probe.labels(stack)[:-1] == [("key", key)]  # The last names the thread.
            return stack["generations"]
        with ThreadPoolExecutor(3) as pool:
            assert max(pool.map(work, range(3))) >= 1

        sites = []
        while len(sites) < 2:
            sites.append(probe.capture()["site"])
            probe.library.probe_forget()
        assert sites[0] < sites[1]
    """)


def test_a_forked_child_defines_its_sites_again(python):
    python.check("""
        import os, probe
        for turn in ("same", "same"):
            assert probe.labels(probe.capture()) == [("turn", "same")]
            if os.fork():
                os._exit(os.wait()[1] != 0)
    """)


def test_daemon_threads_may_capture_while_the_interpreter_exits(python):
    python.check("""
        import atexit, threading, probe
        started = threading.Barrier(4)
        def work(depth):
            if depth:
                work(depth - 1)
            probe.capture()
            started.wait()
            probe.library.probe_repeat(1 << 60)
        for _ in range(3):
            threading.Thread(target=work, args=(400,), daemon=True).start()
        started.wait()
    """)


def test_locals_are_read_by_name_and_type(python):
    python.check("""
        import datetime, probe
        def make_group(name, ranks, timeout, size=-3):
            pair, mixed, empty = (4, 5), [1, "2"], []
            def inner():
                assert name and ranks
                names = "name ranks timeout size pair mixed empty later absent".split()
                return {key: probe.local(b"make_group", key.encode()) for key in names}
            later = inner()
            return later
        found = make_group("0", [0, 2], datetime.timedelta(days=1, seconds=2, milliseconds=3))
        read = {
            (name, kind): value
            for name, kinds in found.items() for kind, value in kinds.items() if value is not None
        }
        assert read == {
            ("name", "text"): "0",
            ("ranks", "ints"): [0, 2],
            ("timeout", "ms"): 86_402_003,
            ("size", "int"): -3,
            ("pair", "ints"): [4, 5],
            ("empty", "ints"): [],
        }, read
        assert probe.local(b"make_group", b"name") is None
        for key in ["k"]:
            stack = probe.current_stack()
        assert probe.labels(stack) == [("key", "k")] and stack["native"] > 3
    """)


def test_an_argument_that_is_named_like_a_secret_is_no_label(current_python):
    current_python.check("""
        import probe
        def log(key, hf_token, api_key):
            return probe.labels(probe.capture())
        assert log("loss", "a", "b") == [("key", "loss")]
    """)


def test_globals_and_cells_are_labels_while_another_thread_runs(python):
    python.check("""
        import probe
        def closure():
            for name in ["損失" * 99]:
                (lambda: name)
                return probe.labels(probe.capture()), probe.labels(probe.capture_beside_thread(0))
        globals().update((f"filler{i}", i) for i in range(300))
        for step, key in [(0, ""), (2**40, "k"), (-7, "é")]:
            expected = [("name", "損失" * 10 + "損"), ("step", step), ("key", key)]
            assert closure() == (expected, expected)
            globals()[step] = "a key that is no string changes the table's layout"
    """)


def test_what_another_thread_frees_is_not_touched(python):
    program = """
        import ctypes, probe
        def beside(freed):
            assert probe.labels(probe.capture()) != []
            return probe.labels(probe.capture_beside_thread(freed))
        def closure():
            for name in [large]:
                (lambda: name)
                return beside(id(large))
        large = "x" * 4_000_000
        assert closure() == []
        for key in [large]:
            assert beside(id(large)) == []
        globals().update(dict.fromkeys(range(50_000)))
        for key in ["k"]:
            assert beside(ctypes.c_size_t.from_address(id(globals()) + 32).value) == []
    """
    python.check(program, MALLOC_MMAP_THRESHOLD_="1000000")  # Both get pages of their own.
