"""Writes machine.json. It also brings PyTorch into memory, so that the first job is not slow."""

import ctypes
import importlib.metadata
import importlib.util
import json
import platform
import sys
from pathlib import Path

import torch

driver = ctypes.CDLL("libcuda.so.1")
name, driver_version, nccl_version = (
    ctypes.create_string_buffer(256),
    ctypes.c_int(),
    ctypes.c_int(),
)
if error := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
    sys.exit(f"The CUDA driver offers no device: error {error}")
driver.cuDriverGetVersion(ctypes.byref(driver_version))
ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(nccl_version))
mapped = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
nccl_path = next(path for path in mapped if Path(path).name.startswith("libnccl.so"))

machine = {
    "device": name.value.decode(),
    "cuda_driver": driver_version.value,
    "nccl": nccl_version.value,
    "nccl_folder": str(Path(nccl_path).parent),
    "torch": torch.__version__,
    "python": platform.python_version(),
    "system": platform.platform(),
    "modules": [module for module in ("jax", "cupy") if importlib.util.find_spec(module)],
    "packages": sorted(
        f"{each.name} {each.version}" for each in importlib.metadata.distributions()
    ),
}
Path("machine.json").write_text(json.dumps(machine, indent=1))
