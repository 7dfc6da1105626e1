#!/usr/bin/env python3
"""Compare every kernel row of `cudagate inspect` with `cuobjdump -all -res-usage`.

Exit status: 0 all rows are equal, 1 some differ, 2 a tool failed or nothing was compared.
"""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

FATBIN_MAGIC = b"\x50\xed\x55\xba"
PE_MAGIC = b"MZ"
COFF_MAGIC = b"\x64\x86"
BINARY_MAGICS = (b"\x7fELF", b"!<arch>\n", FATBIN_MAGIC, PE_MAGIC, COFF_MAGIC)
# A PE image keeps only 8 bytes of a section's name.
FATBIN_SECTION_PREFIXES = (b".nv_fatb", b"__nv_rel")
KINDS = {"elf": "cubin", "nvvm": "lto-ir", "tile ir": "tile-ir"}
DIFFERENCES_SHOWN = 10


class ToolError(Exception):
    """cudagate or cuobjdump could not read a file."""


class Kernel(NamedTuple):
    """One kernel as cuobjdump prints it. `stack` is None where it prints UNKNOWN."""

    name: str
    registers: int
    stack: int | None
    local: int
    shared: int
    constant0: int


class Image(NamedTuple):
    kind: str
    arch: str
    kernels: list[Kernel]


class Row(NamedTuple):
    """What the two tools must agree on."""

    arch: str
    name: str
    registers: int | None
    local: int | str | None
    shared: int | None
    constant: int | None


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


def is_cubin(path: Path) -> bool:
    start = head(path)
    return start.startswith(b"\x7fELF") and start[18:20] == b"\xbe\x00"


def windows_containers(data: bytes) -> Iterator[bytes]:
    """The fatbin containers in the CUDA sections of a PE image or COFF object."""
    header = struct.unpack_from("<I", data, 0x3C)[0] + 4 if data[:2] == PE_MAGIC else 0
    count, symbols, symbol_count, optional = struct.unpack_from(
        "<2xH4xIIH", data, header
    )
    for index in range(count):
        name, size, start = struct.unpack_from(
            "<8s8xII", data, header + 20 + optional + 40 * index
        )
        if name.startswith(b"/"):
            long_name = symbols + 18 * symbol_count + int(name[1:].rstrip(b"\0"))
            name = data[long_name : long_name + 8]
        if name not in FATBIN_SECTION_PREFIXES:
            continue
        end = start + size
        while (start := data.find(FATBIN_MAGIC, start, end)) >= 0:
            length = 16 + struct.unpack_from("<Q", data, start + 8)[0]
            yield data[start : start + length]
            start += length


def run_cuobjdump(tools: Sequence[str], options: Sequence[str], path: Path) -> str:
    """The output of the first tool that reads the file: no one version reads every toolkit's."""
    errors = []
    for tool in tools:
        result = subprocess.run(
            [tool, *options, path], capture_output=True, text=True, check=False
        )
        if result.returncode == 0:
            return result.stdout
        errors.append(result.stderr.strip())
    if all("does not contain device code" in error for error in errors):
        return ""
    raise ToolError("; ".join(errors))


def parse_listing(listing: str, images: list[Image]) -> list[Image]:
    kind = name = ""
    for line in map(str.strip, listing.splitlines()):
        if heading := re.fullmatch(r"Fatbin (.+) code:", line):
            kind = KINDS.get(heading[1], heading[1].replace(" ", "-"))
        elif line.startswith("arch = "):
            arch = line.removeprefix("arch = ")
            images.append(
                Image(
                    kind, arch.replace("sm_", "compute_") if "ptx" in kind else arch, []
                )
            )
        elif line.startswith("Function "):
            name = line.removeprefix("Function ").removesuffix(":")
        elif (
            line.startswith("REG:") and "CONSTANT[0]" in line
        ):  # device functions have no bank 0
            figures = dict(field.split(":") for field in line.split())
            stack = None if figures["STACK"] == "UNKNOWN" else int(figures["STACK"])
            local, shared, constant0 = (
                int(figures[key]) for key in ("LOCAL", "SHARED", "CONSTANT[0]")
            )
            images[-1].kernels.append(
                Kernel(name, int(figures["REG"]), stack, local, shared, constant0)
            )
    return images


def cuobjdump_images(tools: Sequence[str], path: Path) -> list[Image]:
    """Every image that cuobjdump lists in a file, in its order."""
    if head(path).startswith((PE_MAGIC, COFF_MAGIC)):
        # cuobjdump for Linux does not read Windows files.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "sections.fatbin")
            size = copy.write_bytes(b"".join(windows_containers(path.read_bytes())))
            return cuobjdump_images(tools, copy) if size else []
    images = []
    if is_cubin(path):
        # A lone cubin's listing has no heading; -lelf names it NAME.ARCH.cubin.
        images.append(
            Image("cubin", run_cuobjdump(tools, ["-lelf"], path).split(".")[-2], [])
        )
    return parse_listing(run_cuobjdump(tools, ["-all", "-res-usage"], path), images)


def cuobjdump_rows(tools: Sequence[str], path: Path) -> Iterator[Row]:
    for image in cuobjdump_images(tools, path):
        for kernel in image.kernels:
            local = "unbounded" if kernel.stack is None else kernel.stack + kernel.local
            yield Row(
                image.arch,
                kernel.name,
                kernel.registers,
                local,
                kernel.shared,
                kernel.constant0,
            )


def cudagate_row(role: str, arch: str, function: dict[str, Any]) -> Row:
    """A function from cudagate's JSON, restated in cuobjdump's terms."""
    local = function["local_bytes"]
    if local is None and function["local_unbounded"]:
        local = "unbounded"
    if local is None and role == "prelink":
        local = (
            0  # cuobjdump prints 0 for a stack that only the device link will settle
        )
    if role == "bare":
        arch = arch.removesuffix("f")  # cuobjdump drops this suffix for a lone cubin
    shared = function["shared_bytes"]
    if shared is not None:
        shared += function["shared_reserved_bytes"]
    return Row(
        arch,
        function["name"],
        function["registers"],
        local,
        shared,
        function["constant_bytes"],
    )


def cudagate_rows(binary: Path, path: Path) -> dict[Path, Counter[Row]]:
    command = [str(binary), "inspect", "--format", "json", str(path)]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        raise ToolError(
            f"cudagate exited with {result.returncode}: {result.stderr.decode().strip()}"
        )
    rows: dict[Path, Counter[Row]] = defaultdict(Counter)
    for file in json.loads(result.stdout)["files"]:
        rows[Path(file["file"]).resolve()].update(
            cudagate_row(module["role"], image["arch"], function)
            for module in file["modules"]
            if module["role"]
            != "embedded"  # cuobjdump reads only the two CUDA sections
            for image in module["images"]
            if image["kind"] == "cubin"
            for function in image["functions"]
            if function["kernel"]
        )
    return rows


def binaries(path: Path) -> list[Path]:
    """Found here, not by cudagate, so that a file it overlooks shows as a difference."""
    files = path.rglob("*") if path.is_dir() else [path]
    return sorted(
        {
            file.resolve()
            for file in files
            if file.is_file() and head(file).startswith(BINARY_MAGICS)
        }
    )


def report(path: Path, ours: Counter[Row], theirs: Counter[Row]) -> None:
    verdict = "equal" if ours == theirs else "DIFFERENT"
    print(
        f"{verdict:9} {ours.total():8} cudagate {theirs.total():8} cuobjdump  {os.path.relpath(path)}"
    )
    for tool, extra in (("cudagate", ours - theirs), ("cuobjdump", theirs - ours)):
        for row, count in list(extra.items())[:DIFFERENCES_SHOWN]:
            print(f"  only {tool}, {count} of {row}")


def common_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cudagate", type=Path, help="the cudagate binary")
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        help="libraries, or folders of them (unpack wheels first)",
    )
    return parser


def main() -> int:
    parser = common_arguments(__doc__)
    parser.add_argument(
        "--cuobjdump",
        action="append",
        help="repeat to try several in turn (default: $CUOBJDUMP and $CUOBJDUMP129, else the one on PATH)",
    )
    arguments = parser.parse_args()
    from_environment = [
        tool for name in ("CUOBJDUMP", "CUOBJDUMP129") if (tool := os.environ.get(name))
    ]
    tools = arguments.cuobjdump or from_environment or ["cuobjdump"]

    compared = differing = 0
    try:
        for path in arguments.paths:
            all_ours = cudagate_rows(arguments.cudagate.resolve(), path)
            for file in binaries(path):
                ours, theirs = all_ours[file], Counter(cuobjdump_rows(tools, file))
                if ours or theirs:
                    report(file, ours, theirs)
                    compared += theirs.total()
                    differing += ours != theirs
    except (ToolError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{compared} cuobjdump rows; files that differ: {differing}")
    if differing:
        return 1
    if not compared:
        print("error: no kernel was compared", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
