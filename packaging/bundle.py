"""Makes an installed lockstep carry its libraries and their licences.

bundle.py STRIP SOURCES PREFIX. SOURCES has folders between colons, each a conda environment or a
root that debian.sh unpacked. A library is taken from the first that has it.

auditwheel cannot do this. It counts on the host's libstdc++, which is too old on RHEL 8, and it
does nothing for a tarball.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

PROGRAMS = ("bin/lockstep", "bin/lockstep-sender")
GLIBC = re.compile(r"lib(c|dl|m|pthread|resolv|rt)\.so\.\d")
# Their code is inside other files, so no list of libraries shows them.
COMPILED_IN = {
    "cli11",
    "cppzmq",
    "nlohmann_json",
    "libcli11-dev",
    "cppzmq-dev",
    "nlohmann-json3-dev",
}
# The LGPL and GCC's exception amend the GPL, whose text their own packages leave out.
GPL_FILES = {"patchelf": "COPYING", "base-files": "GPL-3"}


@dataclass
class Package:
    name: str
    description: str
    libraries: list[Path]
    licences: list[Path]


def conda_packages(root: Path) -> Iterator[Package]:
    for path in root.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        unpacked = Path(record["extracted_package_dir"])
        licences = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
        yield Package(
            record["name"],
            f"{record['version']} {record['build']} from conda-forge: {record['license']}",
            [root / file for file in record["files"] if Path(file).parent == Path("lib")],
            [licence for licence in licences if licence.is_file()],
        )


def debian_packages(root: Path) -> Iterator[Package]:
    for listing in root.glob("packages/*"):
        name, version = unquote(listing.name).split("_")[:2]
        files = [root / file for file in listing.read_text().splitlines()]
        yield Package(
            name,
            f"{version} from Debian 12",
            [file for file in files if file.parent.name.endswith("-linux-gnu")],
            [*root.glob(f"usr/share/doc/{name}/copyright")]
            + [file for file in files if file.parent.name == "common-licenses"],
        )


def libraries_of(programs: list[Path], packages: list[Package]) -> dict[Path, Package]:
    known = {file.name: (file, each) for each in reversed(packages) for file in each.libraries}
    found: dict[Path, Package] = {}
    unread = list(programs)
    while unread:
        user = unread.pop()
        dynamic = subprocess.check_output(["readelf", "--dynamic", user], text=True)
        for name in re.findall(r"\(NEEDED\).*\[(lib.+)\]", dynamic):
            if GLIBC.fullmatch(name):
                continue
            if name not in known:
                sys.exit(f"bundle: {user.name} needs {name}; add its package in packaging/")
            library, package = known[name]
            if library not in found:
                found[library] = package
                unread.append(library)
    return found


def set_search_path(file: Path, path: str) -> None:
    # Unlike RUNPATH, RPATH comes before a job's LD_LIBRARY_PATH.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", path, file], check=True)


def copy_libraries(libraries: list[Path], strip: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for library in libraries:
        copy = folder / library.name
        subprocess.run([strip, "--strip-unneeded", "-o", copy, library], check=True)
        set_search_path(copy, "$ORIGIN")


def copy_licences(carried: set[str], packages: list[Package], folder: Path) -> None:
    index = (
        "lockstep carries these packages. Each one's distribution has its source.\n"
        "The libraries in lib/lockstep are linked dynamically, so you can replace them.\n\n"
    )
    folder.mkdir(parents=True, exist_ok=True)
    for package in sorted(packages, key=lambda each: each.name):
        for licence in package.licences:
            if licence.name == GPL_FILES.get(package.name):
                shutil.copyfile(licence, folder / "GPL-3.0")
        # Debian's packages refer to the full texts in base-files.
        if package.name not in carried | COMPILED_IN | {"base-files"}:
            continue
        if not package.licences:
            sys.exit(f"bundle: {package.name} has no licence; remove build/package and try again")
        index += f"{package.name} {package.description}\n"
        (folder / package.name).mkdir(exist_ok=True)
        for licence in package.licences:
            shutil.copyfile(licence, folder / package.name / licence.name)
    if "prometheus-cpp" in carried:
        shutil.copy(Path(__file__).with_name("LICENSE.civetweb"), folder / "prometheus-cpp")
    (folder / "INDEX").write_text(index)


def main(strip: str, sources: str, installed: str) -> None:
    prefix = Path(installed)
    roots = map(Path, sources.split(":"))
    packages = [each for root in roots for each in (*conda_packages(root), *debian_packages(root))]
    programs = [prefix / program for program in PROGRAMS]
    libraries = libraries_of(programs, packages)
    for program in programs:
        set_search_path(program, "$ORIGIN/../lib/lockstep")
    copy_libraries(list(libraries), strip, prefix / "lib/lockstep")
    carried = {package.name for package in libraries.values()}
    copy_licences(carried, packages, prefix / "share/doc/lockstep/third-party")
    # The shim must bring no library into a job, so it looks nowhere but where the job does.
    subprocess.run(["patchelf", "--remove-rpath", prefix / "lib/liblockstep.so"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
