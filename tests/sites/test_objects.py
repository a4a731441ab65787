"""What is read out of objects: packed keys, names, the exception in hand and plain values."""


def test_packed_keys_follow_the_order_that_the_code_uses(python):
    python.check(r"""
        import collections, types
        from probe import capture, labels

        torch = types.SimpleNamespace(stack=list)

        def by_own_order(logs):
            torch.stack(logs.values())
            return capture()

        def by_name(logs):
            torch.stack([logs[name] for name in sorted(logs)])
            return capture()

        def by_list(logs, names):
            torch.stack([logs[name] for name in names])
            return capture()

        def unpacked(logs):
            return capture()

        logs = collections.OrderedDict(b=1.0, gone=0.0, a=2.0)
        del logs["gone"]
        assert labels(by_own_order(logs)) == [("logs", "b\x1fa")]
        assert labels(by_name(logs)) == [("logs", "a\x1fb")]
        assert labels(by_name({**logs, "\u00e9": 3.0})) == [("logs", "a\x1fb\x1f\\u00e9")]
        assert labels(by_name({str(i): 0.0 for i in range(65)})) == []
        assert labels(by_list(logs, ["b", "a"]))[0] == ("names", "b\x1fa")
        assert labels(unpacked(logs)) == []
    """)


def test_a_module_and_a_thread_go_by_their_names(python):
    python.write_torch(
        "_fsdp_param_group.py",
        """
        class Group:
            def __init__(self, name, attributes):
                for i in range(attributes):
                    setattr(self, f"other_{i}", i)
                self._module_fqn = name

            def unshard(self, capture):
                return capture()
        """,
    )
    python.check("""
        import threading
        from probe import capture, labels
        from torch._fsdp_param_group import Group

        # Values beside the object, a dict that was asked for, and one that it grew into.
        small, asked, large = Group("layers.0", 2), Group("layers.1", 2), Group("layers.2", 99)
        vars(asked)
        assert labels(small.unshard(capture)) == [("module", "layers.0")]
        assert labels(asked.unshard(capture)) == [("module", "layers.1")]
        assert labels(large.unshard(capture)) == [("module", "layers.2")]
        assert labels(Group(None, 0).unshard(capture)) == []

        seen = []
        thread = threading.Thread(target=lambda: seen.append(capture()), name="saver")
        thread.start()
        thread.join()
        assert labels(seen[0]) == [("thread", "saver")]
    """)


def test_a_call_knows_the_exception_that_it_is_made_for(python):
    python.check("""
        import contextlib
        from probe import capture

        def fail(table):
            return table["absent"]

        @contextlib.contextmanager
        def cleaning_up(seen):
            try:
                yield
            finally:
                seen.append(capture().get("handled"))

        seen = []
        for table in ({"absent": 0}, {}, None):
            with contextlib.suppress(KeyError, TypeError), cleaning_up(seen):
                fail(table)
        assert seen == [None, ["KeyError", "fail", 5], ["TypeError", "fail", 5]], seen
        assert "handled" not in capture()
        try:
            fail({})
        except KeyError as error:
            error.__traceback__ = None
            assert capture()["handled"] == ["KeyError", "", 0]
    """)


def test_plain_values_are_read_and_secrets_are_not(python):
    program = """
        import os
        from probe import current_stack

        LIMIT = 0.91

        def step(boxes, hf_token, done=True, failed=False, best=None, split="val", count=-3):
            sizes, unique, steps, other = {1: 2}, {1, 2}, range(7), object()
            return LIMIT and current_stack().get("values", {})

        expected = {
            "LIMIT": "0.91", "len(boxes)": "0", "done": "True", "failed": "False", "best": "None",
            "split": "'val'", "count": "-3", "len(sizes)": "1", "len(unique)": "2",
            "len(steps)": "7",
        }
        values = step([], "secret")
        values.pop("len(expected)", None)
        assert values == ({} if "LOCKSTEP_LABELS" in os.environ else expected), values
    """
    python.check(program)
    python.check(program, LOCKSTEP_LABELS="0")
