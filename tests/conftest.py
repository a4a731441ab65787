def pytest_addoption(parser):
    parser.addoption(
        "--all-jobs", action="store_true", help="run every job in tests/jobs on both backends"
    )
