"""Runs first in each Python process of a job, whoever started it, and puts it on the one GPU."""

import faulthandler
import os
import signal

import one_gpu


def share_gpu():
    os.environ.update(one_gpu.variables(str(os.getpid())))


share_gpu()
os.register_at_fork(after_in_child=share_gpu)
# The runner asks for stacks in this way when a job runs out of time.
faulthandler.register(signal.SIGUSR2)
faulthandler.enable()
