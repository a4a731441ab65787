"""In step 3, the second of three actors waits for a batch that never comes."""

import asyncio
import collections
import queue

import ray


@ray.remote(num_cpus=0)
class Meeting:
    def __init__(self):
        self.arrived = collections.Counter()

    async def attend(self, step):
        self.arrived[step] += 1
        while self.arrived[step] < 3:
            await asyncio.sleep(0.1)


@ray.remote(num_cpus=0)
class Worker:
    def train(self, index, meeting):
        for step in range(9):
            if index == 1 and step == 3:
                queue.Queue().get()  # Stuck.
            ray.get(meeting.attend.remote(step))  # Waits.


# Even without a dashboard and usage statistics, this server would ask which cloud it is in.
ray._private.node.Node.start_api_server = lambda *_, **__: None
ray.init(num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=100_000_000)
meeting = Meeting.remote()
workers = [Worker.remote() for _ in range(3)]
ray.get([worker.train.remote(index, meeting) for index, worker in enumerate(workers)])
