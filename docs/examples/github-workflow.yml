name: Distributed tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  collectives:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        # lockstep's wheel is not published: see docs/install.md.
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install pytest wheels/nccl_lockstep-*.whl
      - name: Test
        run: >-
          lockstep run --trace-dir trace --fail-on warning --stall-after 2m --on-fault abort
          -- python -m pytest tests
      - name: Report
        if: ${{ !cancelled() }}
        run: lockstep analyze trace --strict -o lockstep.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lockstep
          path: |
            lockstep.xml
            trace
