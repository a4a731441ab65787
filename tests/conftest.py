import signal

# A shell's background job ignores SIGINT, and the jobs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--all-jobs", action="store_true", help="run every job in tests/jobs on both backends"
    )
