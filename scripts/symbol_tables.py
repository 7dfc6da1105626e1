#!/usr/bin/env python3
"""Remake the tables that say which CUDA release added each driver and runtime symbol.

A driver symbol dates from the first release whose stub libcuda.so exports it. Some
releases have no stub, so the next stub may be late: there, the first cuda.h that
declares the symbol decides. A symbol that the oldest cuda.h already declares takes the
version in its PFN typedef. Some typedefs are too early, so 11.x dates may be early.
12.7 has no packages, so its names read as 12.8.

An NVML function dates from the first nvml.h that declares it, and is in the driver's table.

A runtime symbol dates from the first libcudart of its soname that exports it.
CUDA 11 is left out, because there is no wheel of 11.0 to compare with.

Needs pip, micromamba, gcc and nm. The packages are only read: nothing in them is run.

Exit status: 0 written or equal, 1 `--check` found a difference, 2 a tool failed.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from difflib import unified_diff
from pathlib import Path

# One line for each release, oldest first: the runtime wheel, then the stub if any.
VERSIONS = (
    ("11.7.99", None),
    ("11.8.89", None),
    ("12.0.146", "12.0.107"),
    ("12.1.105", "12.1.105"),
    ("12.2.140", "12.2.140"),
    ("12.3.101", None),
    ("12.4.127", "12.4.127"),
    ("12.5.82", None),  # Its stub's dependency is not on every mirror.
    ("12.6.77", "12.6.77"),
    ("12.8.90", "12.8.90"),
    ("12.9.79", "12.9.79"),
    ("13.0.96", "13.0.96"),
    ("13.1.80", "13.1.80"),
    ("13.2.75", "13.2.75"),
    ("13.3.29", None),
    ("13.4.92", None),
    ("13.5.76", None),
)
# The wheels of nvml.h. What the first declares is too old to date.
NVML_VERSIONS = (
    *("11.7.91", "11.8.86", "12.0.76", "12.1.55", "12.2.81", "12.3.52", "12.4.99"),
    *("12.5.39", "12.6.37", "12.8.55", "12.9.40", "13.0.39", "13.1.68", "13.2.51"),
    *("13.3.29", "13.4.61", "13.5.37"),
)
# Driver symbols this old or older get no row.
BASELINE = (11, 0)
TABLES = Path(__file__).resolve().parent.parent / "src" / "gpu"

Release = tuple[int, int]


class ToolError(Exception):
    """A package could not be fetched or read."""


def release_of(version: str) -> Release:
    major, minor, _ = version.split(".")
    return int(major), int(minor)


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ToolError(f"{' '.join(map(str, command))}\n{result.stderr.strip()}")
    return result.stdout


def find(folder: Path, pattern: str) -> Path:
    for path in sorted(folder.rglob(pattern)):
        return path
    raise ToolError(f"no {pattern} in {folder}")


def fetch_wheel(cache: Path, part: str, version: str) -> Path:
    folder = cache / f"{part}-{version}"
    if not folder.exists():
        major, _ = release_of(version)
        package = f"nvidia-{part}" + (f"-cu{major}" if major < 13 else "")
        # Renamed only when whole, so that a broken download is not taken for a package.
        with tempfile.TemporaryDirectory(dir=cache) as name:
            work = Path(name)
            pip = (sys.executable, "-m", "pip", "download", "--dest", work)
            run(*pip, "--no-deps", "--only-binary=:all:", f"{package}=={version}")
            with zipfile.ZipFile(find(work, "*.whl")) as wheel:
                wheel.extractall(work / "files")
            (work / "files").rename(folder)
    return folder


def fetch_stub(cache: Path, version: str) -> Path:
    stub = cache / f"libcuda-{version}.so"
    if not stub.exists():
        with tempfile.TemporaryDirectory(dir=cache) as name:
            prefix = Path(name) / "files"
            run(
                *("micromamba", "create", "--yes", "--no-deps", "--always-copy"),
                *("--override-channels", "--channel", "conda-forge"),
                *("--root-prefix", cache / "mamba", "--prefix", prefix),
                f"cuda-driver-dev_linux-64=={version}",
            )
            find(prefix, "libcuda.so").resolve().rename(stub)
    return stub


def exported(library: Path, pattern: str) -> set[str]:
    listing = run("nm", "-D", "--defined-only", library)
    return set(re.findall(rf" ({pattern})(?:@.*)?$", listing, re.MULTILINE))


def declared(runtime: Path) -> set[str]:
    """What a call can link to, once the macros have added `_v2`, `_ptsz` and the like."""
    command = ("gcc", "-E", "-P", find(runtime, "cuda.h"))
    text = run(*command) + run(*command, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    names = re.findall(r"\bCUresult\s+(cu[A-Z]\w*)\s*\(", text)
    # No driver exports these.
    return {
        name for name in names if not re.fullmatch(r"cuGetProcAddress.*_ptsz", name)
    }


def typedef_date(typedefs: str, symbol: str) -> Release:
    """`name_vK` is the K-th typedef of `name`; a per-thread twin shares its date."""
    name, _, count = re.sub(r"_pt(ds|sz)$", "", symbol).partition("_v")
    versions = sorted(set(map(int, re.findall(rf"PFN_{name}_v(\d+)\)", typedefs))))
    version = versions[int(count or 1) - 1]
    return version // 1000, version % 1000 // 10


def nvml_dates(cache: Path) -> dict[str, Release]:
    dates: dict[str, Release] = {}
    for version in NVML_VERSIONS:
        header = find(fetch_wheel(cache, "nvml-dev", version), "nvml.h")
        # With this macro, the header also declares the older forms of each function.
        command = ("gcc", "-E", "-P", header)
        text = run(*command) + run(*command, "-DNVML_NO_UNVERSIONED_FUNC_DEFS")
        date = BASELINE if version == NVML_VERSIONS[0] else release_of(version)
        for name in re.findall(r"\bnvmlReturn_t\s+(nvml[A-Z]\w*)\s*\(", text):
            dates.setdefault(name, date)
    return dates


def driver_table(cache: Path) -> str:
    oldest = fetch_wheel(cache, "cuda-runtime", VERSIONS[0][0])
    typedefs = find(oldest, "cudaTypedefs.h").read_text()
    dates = {name: typedef_date(typedefs, name) for name in declared(oldest)}
    in_stubs: set[str] = set()
    for wheel, stub in VERSIONS[1:]:
        exports = exported(fetch_stub(cache, stub), r"cu[A-Z]\w*") if stub else set()
        # The first stub dates nothing: it also has old names that cuda.h lacks.
        if exports and in_stubs:
            names = exports
        else:
            names = declared(fetch_wheel(cache, "cuda-runtime", wheel))
        for name in names - in_stubs:
            dates.setdefault(name, release_of(wheel))
        in_stubs |= exports
    dates |= nvml_dates(cache)
    rows = sorted((date, name) for name, date in dates.items() if date > BASELINE)
    return "symbol\trelease\n" + "".join(
        f"{name}\t{major}.{minor}\n" for (major, minor), name in rows
    )


def runtime_table(cache: Path) -> str:
    table = "soname\tsymbol\trelease\n"
    known: dict[int, set[str]] = {}
    for wheel, _ in VERSIONS:
        major, minor = release_of(wheel)
        library = find(fetch_wheel(cache, "cuda-runtime", wheel), "libcudart.so.*")
        names = exported(library, r"\w+")
        if minor == 0:
            known[major] = names
        elif major in known:
            for name in sorted(names - known[major]):
                table += f"{library.name}\t{name}\t{major}.{minor}\n"
            known[major] |= names
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, do not write")
    parser.add_argument(
        "--cache",
        type=Path,
        default="~/.cache/cudagate-symbols",
        help="where the packages are kept (default: %(default)s)",
    )
    arguments = parser.parse_args()
    cache = arguments.cache.expanduser().resolve()

    differs = False
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tables = {"driver": driver_table(cache), "runtime": runtime_table(cache)}
        for kind, table in tables.items():
            path = TABLES / f"{kind}-symbols.tsv"
            rows = table.splitlines(keepends=True)
            print(f"{path.name}: {len(rows) - 1} rows")
            if not arguments.check:
                path.write_text(table)
            elif (old := path.read_text().splitlines(keepends=True)) != rows:
                differs = True
                sys.stdout.writelines(unified_diff(old, rows, path.name, "remade", n=0))
    except (ToolError, OSError, zipfile.BadZipFile) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
