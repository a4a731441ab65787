"""pack.py BUILD KIT: gathers all that `run` needs in one folder, laid out as the checkout is."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bundle import GLIBC, PROGRAMS, copy_libraries, set_search_path

REPO = Path(__file__).resolve().parents[2]
GPULESS = REPO / "tests/gpuless/gpuless"
MOST_BYTES = 48 << 20
SHIM = "lib/liblockstep.so"
SOURCES = (
    "LICENSE",
    "docs/gpu.md",
    "docs/examples/train.py",
    "viewer/doctor/one_gpu.py",
    "tests/gpu",
    "tests/jobs",
)
LAUNCHER = '#!/bin/sh\nexec python3 -B "$(dirname "$0")/tests/gpu/run" "$@"\n'


def output_of(*command):
    return subprocess.check_output(command, text=True).strip()


def libraries_of(program):
    listing = re.findall(r"(lib\S+) => (.*?)(?: \(0x\w+\))?$", output_of("ldd", program), re.M)
    return {Path(path) for name, path in listing if not GLIBC.fullmatch(name)}


def copy_sources(kit):
    for source in SOURCES:
        (kit / source).parent.mkdir(parents=True, exist_ok=True)
        if (REPO / source).is_dir():
            shutil.copytree(REPO / source, kit / source, ignore=shutil.ignore_patterns("__py*"))
        else:
            shutil.copy(REPO / source, kit / source)
    # Some of them run only on a GPU, so a syntax error has to show here.
    for script in kit.rglob("*.py"):
        compile(script.read_text(), script, "exec")
    (kit / "run").write_text(LAUNCHER)
    (kit / "run").chmod(0o755)


def copy_product(build, target):
    for file in (*PROGRAMS, SHIM):
        if not (build / file).exists():
            sys.exit(f"pack: {build / file} is missing; run scripts/setup")
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-debug", "-o", target / file, build / file], check=True)
    bundled = target / "lib/lockstep"
    libraries = {path for file in PROGRAMS for path in libraries_of(build / file)}
    copy_libraries(sorted(libraries), "strip", bundled)
    for file in PROGRAMS:
        set_search_path(target / file, "$ORIGIN/../lib/lockstep")
        # This machine has them all, so running the kit here would not show one that is missing.
        for path in libraries_of(target / file):
            if path.resolve().parent != bundled:
                sys.exit(f"pack: {file} would load {path}, which is outside the kit")


def compile_probes(program):
    """The stand-ins give only the names: the program loads whichever driver and NCCL it finds."""
    *others, last = sorted((REPO / "tests/gpu/probes").glob("*.cc"))
    command = ["c++", "-std=c++20", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program]
    # As one unit, since NVIDIA's headers take most of the time.
    command += [*(word for source in others for word in ("-include", source)), last]
    command += [
        "-isystem",
        output_of(GPULESS, "--includedir"),
        "-L",
        output_of(GPULESS, "--libdir"),
    ]
    command += ["-l:libnccl.so.2", "-l:libcuda.so.1", "-static-libstdc++"]
    subprocess.run([*command, "-Wl,--export-dynamic-symbol=ncclProfiler_v4"], check=True)


def glibc_needed(folder):
    needs = output_of("readelf", "--version-info", *filter(Path.is_file, folder.rglob("*")))
    versions = re.findall(r"Name: GLIBC_([\d.]+)", needs)
    return max(versions, key=lambda version: [*map(int, version.split("."))])


def main(build, kit):
    shutil.rmtree(kit, ignore_errors=True)
    copy_sources(kit)
    copy_product(build, kit / "build")
    compile_probes(kit / "build/bin/probes")
    glibc = glibc_needed(kit / "build")
    commit = output_of("git", "-C", REPO, "describe", "--always", "--dirty")
    (kit / "kit.json").write_text(json.dumps({"glibc": glibc, "commit": commit}))
    size = sum(path.stat().st_size for path in kit.rglob("*"))
    if size >= MOST_BYTES:
        sys.exit(f"pack: the kit has {size >> 20} MiB, and must stay under {MOST_BYTES >> 20}")
    print(f"Packed {kit}: {size / (1 << 20):.1f} MiB, for glibc {glibc} or later.")


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
