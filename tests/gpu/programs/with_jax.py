"""Sums over the ranks with JAX. With CASE_FAULT, rank 1 is stuck before its fourth step."""

import os
import time

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
jax.distributed.initialize(
    address, world, rank, local_device_ids=[0], coordinator_bind_address=address
)
mesh = Mesh(np.array(jax.devices()), ("ranks",))
by_rank = PartitionSpec("ranks")
total = jax.jit(
    jax.shard_map(
        lambda x: jax.lax.psum(x, "ranks"), mesh=mesh, in_specs=by_rank, out_specs=PartitionSpec()
    )
)
for step in range(6):
    if os.environ.get("CASE_FAULT") and rank == 1 and step == 3:
        time.sleep(1000)
    mine = np.full(4, step, np.float32)
    summed = total(jax.make_array_from_process_local_data(NamedSharding(mesh, by_rank), mine))
    assert np.asarray(summed.addressable_data(0)).tolist() == [world * step] * 4
jax.distributed.shutdown()
