#!/usr/bin/env python3
"""Compare the rows of `cudagate inspect` for AMD's kernels with those of llvm-readelf.

LLVM's tools are taken from beside $HIPCLANG, or else from PATH.
Exit status: 0 all rows are equal, 1 some differ, 2 a tool failed or nothing was compared.
"""

import argparse
import csv
import io
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compare_cuobjdump import ToolError

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
SECTIONS = (".hip_fatbin", ".hip_fat")
NO_BOUND = "1024"


class Row(NamedTuple):
    arch: str
    name: str
    registers: str
    local_bytes: str
    local_unbounded: str
    shared_bytes: str
    code_bytes: str
    parameter_bytes: str
    max_threads: str


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ToolError(result.stderr.strip())
    return result.stdout


def llvm(tool: str, *arguments: str | Path) -> str:
    clang = os.environ.get("HIPCLANG")
    return run(Path(clang).with_name(tool) if clang else tool, *arguments)


def bundled_bytes(path: Path, folder: Path) -> bytes:
    with path.open("rb") as file:
        if file.read(len(BUNDLE)).startswith((BUNDLE, b"CCOB")):
            return path.read_bytes()
    try:
        names = llvm("llvm-objdump", "--section-headers", path).split()
    except ToolError:
        return b""
    for name in set(SECTIONS).intersection(names):
        llvm(
            "llvm-objcopy", f"--dump-section={name}={folder}/section", path, os.devnull
        )
        return (folder / "section").read_bytes()
    return b""


def entries(data: bytes, start: int) -> Iterator[tuple[str, slice]]:
    """Each id of a plain bundle, and where in the bundle its bytes lie."""
    at = start + 32
    for _ in range(struct.unpack_from("<Q", data, start + 24)[0]):
        offset, size, id_bytes = struct.unpack_from("<QQQ", data, at)
        at += 24 + id_bytes
        yield data[at - id_bytes : at].decode(), slice(offset, offset + size)


def unbundle(bundle: bytes, folder: Path) -> list[str]:
    """Writes the code objects as files 0, 1 and so on, and returns their ids."""
    if bundle.startswith(BUNDLE):
        # LLVM's bundler confuses the targets that it has dropped, gfx940 and gfx941.
        objects = [it for it in entries(bundle, 0) if "--gfx" in it[0]]
        for at, (_, place) in enumerate(objects):
            (folder / str(at)).write_bytes(bundle[place])
        return [entry for entry, _ in objects]
    (folder / "bundle").write_bytes(bundle)
    bundler = ["clang-offload-bundler", "--type=o", f"--input={folder}/bundle"]
    ids = sorted(it for it in llvm(*bundler, "--list").split() if "--gfx" in it)
    outputs = [f"--output={folder}/{at}" for at in range(len(ids))]
    if ids:
        llvm(*bundler, "--unbundle", f"--targets={','.join(ids)}", *outputs)
    return ids


def bundles(data: bytes) -> Iterator[bytes]:
    """LLVM's own listing fails on compressed ones, so each is cut out."""
    start, magic = 0, re.compile(BUNDLE + b"|CCOB")
    while found := magic.search(data, start):
        start = found.start()
        if found[0] == BUNDLE:
            length = max(it.stop for _, it in entries(data, start))
        else:
            (length,) = struct.unpack_from(
                "<I" if data[start + 4] == 2 else "<Q", data, start + 8
            )
        yield data[start : start + length]
        start += length


def rows_of_object(path: Path, arch: str | None) -> Iterator[Row]:
    text = llvm("llvm-readelf", "--notes", "--dyn-syms", "--wide", path)
    functions = re.findall(r"^ +\d+: \w+ +(\w+) FUNC .* (\S+)$", text, re.MULTILINE)
    sizes = {name: str(int(size, 0) or "") for size, name in functions}
    arch = arch or re.findall(r"amdhsa\.target: +'?\S+?--([^'\s]+)", text)[0]
    for kernel in re.split(r"^  - ", text, flags=re.MULTILINE)[1:]:
        keys = dict(
            re.findall(r"^    \.(\w+): +'?([^'\n]*)", "    " + kernel, re.MULTILINE)
        )
        if "name" in keys:
            yield Row(
                arch,
                keys["name"],
                keys["vgpr_count"],
                keys["private_segment_fixed_size"],
                keys.get("uses_dynamic_stack", "false"),
                keys["group_segment_fixed_size"],
                sizes.get(keys["name"], ""),
                keys["kernarg_segment_size"],
                keys["max_flat_workgroup_size"],
            )


def readelf_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        head = file.read(20)
    if head.startswith(b"\x7fELF") and head[18] == 224:
        yield from rows_of_object(path, None)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for bundle in bundles(bundled_bytes(path, folder)):
            for at, entry in enumerate(unbundle(bundle, folder)):
                yield from rows_of_object(folder / str(at), entry.split("--")[1])


def cudagate_rows(binary: Path, path: Path) -> Iterator[Row]:
    for row in csv.DictReader(
        io.StringIO(run(binary, "inspect", "--format", "csv", path))
    ):
        if row["kind"] == "code-object":
            row["max_threads"] = row["max_threads"] or NO_BOUND
            yield Row(*(row[field] for field in Row._fields))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--cudagate", type=Path, help="the binary to compare")
    what.add_argument(
        "--print", action="store_true", help="only print llvm-readelf's rows"
    )
    parser.add_argument("paths", type=Path, nargs="+", help="libraries or code objects")
    arguments = parser.parse_args()
    if arguments.print:
        print("fixture", *Row._fields, sep="\t")
        for path in arguments.paths:
            for row in readelf_rows(path):
                print(path, *row, sep="\t")
        return 0
    compared = differing = 0
    for path in arguments.paths:
        theirs, ours = (
            Counter(readelf_rows(path)),
            Counter(cudagate_rows(arguments.cudagate, path)),
        )
        for tool, only in [
            ("cudagate", ours - theirs),
            ("llvm-readelf", theirs - ours),
        ]:
            differing += only.total()
            for row in list(only)[:3]:
                print(f"{path}: only {tool} has {row}")
        compared += theirs.total()
    print(f"{compared} rows compared; {differing} differ")
    return 2 if compared == 0 else int(differing > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ToolError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
