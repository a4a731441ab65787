"""Makes an installed lockstep carry its libraries and their licences.

bundle.py TOOLCHAIN PREFIX, where TOOLCHAIN is the conda environment that it was built in.

auditwheel cannot do this. It counts on the host's libstdc++, which is too old on RHEL 8, and it
does nothing for a tarball.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

PROGRAMS = ("bin/lockstep", "bin/lockstep-sender")
GLIBC = re.compile(r"lib(c|dl|m|pthread|rt)\.so\.\d")
# Their code is inside other files, so no list of libraries shows them.
COMPILED_IN = {"cli11", "cppzmq", "nlohmann_json"}
# The LGPL and GCC's exception amend the GPL, whose text their own packages leave out.
GPL_PACKAGE = "patchelf"


class Package(TypedDict):
    name: str
    version: str
    build: str
    license: str
    files: list[str]
    extracted_package_dir: str


def libraries_of(program: Path, toolchain: Path) -> set[Path]:
    variables = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(toolchain / "lib")}
    listing = subprocess.check_output(["ldd", program], env=variables, text=True)
    names = re.findall(r"^\t(lib\S+) =>", listing, re.MULTILINE)
    libraries = {toolchain / "lib" / name for name in names if not GLIBC.fullmatch(name)}
    if absent := sorted(library.name for library in libraries if not library.exists()):
        sys.exit(f"bundle: {program.name} needs {absent[0]}; add its package to toolchain.yml")
    return libraries


def set_search_path(file: Path, path: str) -> None:
    # Unlike RUNPATH, RPATH comes before a job's LD_LIBRARY_PATH.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", path, file], check=True)


def copy_libraries(libraries: set[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for library in libraries:
        copy = folder / library.name
        subprocess.run(["strip", "--strip-unneeded", "-o", copy, library], check=True)
        set_search_path(copy, "$ORIGIN")


def licences_of(package: Package) -> list[Path]:
    root = Path(package["extracted_package_dir"])
    found = [*root.glob("info/licenses/**/*"), *root.glob("share/licenses/**/*")]
    if not found:
        sys.exit(f"bundle: no licence in {root}; remove build/package and try again")
    return [path for path in found if path.is_file()]


def copy_licences(libraries: set[Path], toolchain: Path, folder: Path) -> None:
    records = (json.loads(path.read_text()) for path in toolchain.glob("conda-meta/*.json"))
    packages: dict[str, Package] = {record["name"]: record for record in records}
    owners = {file: name for name, package in packages.items() for file in package["files"]}
    carried = {owners[f"lib/{library.name}"] for library in libraries}
    index = (
        "lockstep carries these conda-forge packages. Each one's recipe names its source.\n"
        "The libraries in lib/lockstep are linked dynamically, so you can replace them.\n\n"
    )
    for name in sorted(carried | COMPILED_IN):
        package = packages[name]
        index += f"{name} {package['version']} {package['build']}: {package['license']}\n"
        (folder / name).mkdir(parents=True, exist_ok=True)
        for licence in licences_of(package):
            shutil.copyfile(licence, folder / name / licence.name)
    (gpl,) = licences_of(packages[GPL_PACKAGE])
    shutil.copyfile(gpl, folder / "GPL-3.0")
    shutil.copy(Path(__file__).with_name("LICENSE.civetweb"), folder / "prometheus-cpp")
    (folder / "INDEX").write_text(index)


def main(toolchain: Path, prefix: Path) -> None:
    libraries: set[Path] = set()
    for program in PROGRAMS:
        libraries |= libraries_of(prefix / program, toolchain)
        set_search_path(prefix / program, "$ORIGIN/../lib/lockstep")
    copy_libraries(libraries, prefix / "lib/lockstep")
    copy_licences(libraries, toolchain, prefix / "share/doc/lockstep/third-party")
    # The shim must bring no library into a job, so it looks nowhere but where the job does.
    subprocess.run(["patchelf", "--remove-rpath", prefix / "lib/liblockstep.so"], check=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
