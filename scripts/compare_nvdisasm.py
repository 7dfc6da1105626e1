#!/usr/bin/env python3
"""Compare the instruction counts of `cudagate inspect` with nvdisasm's listing, on a sample of cubins.

Exit status: 0 all kernels are equal, 1 some differ, 2 a tool failed or nothing was compared.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from compare_cuobjdump import ToolError, binaries, common_arguments, is_cubin

SIZES = (1, 2, 4, 8, 16, 32)
KINDS = [
    *("fp64", "tensor", *(f"load{size}" for size in SIZES)),
    *("printf", "assert", "malloc", *(f"store{size}" for size in SIZES)),
    *("async4", "async8", "async16", "bulk_load", "bulk_store", "readonly", "plain"),
    *("sync", "lds", "sts", "atomic", "loop_load", "loop_atomic"),
    *("fp32", "ftz", "div64", "ieee"),
]
BY_NAME = {
    **dict.fromkeys(("LDS", "LDSM"), "lds"),
    **dict.fromkeys(("STS", "STSM"), "sts"),
    **dict.fromkeys(("FADD", "FMUL", "FFMA"), "fp32"),
    "UTMALDG": "bulk_load",
    "UTMASTG": "bulk_store",
}
CACHE_HINTS = {"CONSTANT", "STRONG", "MMIO", "EF", "EL", "LU", "EU", "NA"}
DIVISIONS = {
    "div64": re.compile(r"__cuda_sm20_(div|rem)_[su]64\)"),
    "ieee": re.compile(r"__cuda_sm\w+?_(div|rcp|sqrt)_rn_\w*f32\w*\)"),
}
LINE = re.compile(
    r"^(?P<label>\S+):$"
    r"|^\s+/\*[0-9a-f]{4,}\*/\s+(?P<guard>@\S+\s+)?(?P<opcode>[A-Z]\S*)\s*(?P<operands>[^;]*);",
    re.MULTILINE,
)
LOAD_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
CALLEES = {"vprintf": "printf", "__assertfail": "assert", "malloc": "malloc"}
# nvdisasm takes about a second for each megabyte.
LARGEST_CUBIN_BYTES = 2 << 20
FIRST_COUNTED_SM = 70

Counts = dict[str, int]


def first_that_works(
    tools: Sequence[str], arguments: Sequence[str | Path], folder: Path | None = None
) -> str:
    """No one version of a tool reads the output of every toolkit."""
    for tool in tools:
        result = subprocess.run(
            [tool, *arguments], capture_output=True, text=True, check=False, cwd=folder
        )
        if result.returncode == 0:
            return result.stdout
    raise ToolError(result.stderr.strip())


@dataclass
class Instruction:
    name: str
    modifiers: list[str]
    operands: str
    is_guarded: bool
    is_toolkits: bool

    def size(self) -> int:
        sizes = (LOAD_BYTES[part] for part in self.modifiers if part in LOAD_BYTES)
        return next(sizes, 4)


def listing(code: str) -> tuple[list[Instruction], dict[str, int]]:
    """The instructions, and the index that each label stands before."""
    instructions: list[Instruction] = []
    labels, is_toolkits = {}, False
    for line in LINE.finditer(code):
        if label := line["label"]:
            labels[label] = len(instructions)
            if label.startswith("$"):
                own_name = label.rsplit("$")[-1]
                is_toolkits = own_name.startswith(("__cuda_", "__internal_"))
            continue
        name, *modifiers = line["opcode"].split(".")
        is_guarded = bool(line["guard"])
        instructions.append(
            Instruction(name, modifiers, line["operands"], is_guarded, is_toolkits)
        )
    return instructions, labels


def successors(
    instructions: list[Instruction], labels: dict[str, int]
) -> list[list[int]]:
    edges = []
    for index, it in enumerate(instructions):
        target = re.search(r"`\((\.L\w+)\)", it.operands)
        jumps = target and it.name in ("BRA", "CALL")
        tests = re.match(r"!?U?P\d|~?UR", it.operands) or "DIV" in it.modifiers
        may_end = it.name in ("BRA", "EXIT", "RET", "BPT")
        following = [index + 1] if it.is_guarded or tests or not may_end else []
        following += [labels[target[1]]] if target and jumps else []
        edges.append([to for to in following if to < len(instructions)])
    return edges


def on_cycles(edges: list[list[int]]) -> set[int]:
    """Those that lead to a backward jump whose target leads to them."""

    def reached(start: int, graph: list[list[int]]) -> set[int]:
        seen, ahead = {start}, [start]
        while ahead:
            for to in graph[ahead.pop()]:
                if to not in seen:
                    seen.add(to)
                    ahead.append(to)
        return seen

    backwards: list[list[int]] = [[] for _ in edges]
    for index, following in enumerate(edges):
        for to in following:
            backwards[to].append(index)
    found: set[int] = set()
    for index, following in enumerate(edges):
        if index not in found and any(to < index for to in following):
            component = reached(index, edges) & reached(index, backwards)
            found |= component if len(component) > 1 else set()
    return found


def kinds_of(it: Instruction, is_in_loop: bool) -> Iterator[str]:
    """Those that are not counted in the toolkit's subroutines."""
    if kind := BY_NAME.get(it.name):
        yield kind
        yield from ["ftz"] if kind == "fp32" and "FTZ" in it.modifiers else []
    elif it.name == "LDG":
        yield from ["loop_load"] if is_in_loop else []
        yield from ["readonly"] if "CONSTANT" in it.modifiers else []
        yield from [] if CACHE_HINTS.intersection(it.modifiers) else ["plain"]
    elif it.name in ("STG", "LDGSTS"):
        yield f"{'store' if it.name == 'STG' else 'async'}{it.size()}"
    elif it.name == "UBLKCP":
        yield "bulk_load" if it.modifiers[0] == "S" else "bulk_store"
    elif it.name in ("ATOM", "ATOMG", "RED", "REDG"):
        if not any(part.startswith("CAS") for part in it.modifiers):
            yield from ["atomic", "loop_atomic"] if is_in_loop else ["atomic"]
    elif it.name == "CALL":
        yield from (
            kind for kind, name in DIVISIONS.items() if name.search(it.operands)
        )


def count(code: str, addresses: Sequence[str]) -> Counts:
    counts = dict.fromkeys(KINDS, 0)
    instructions, labels = listing(code)
    in_loops = on_cycles(successors(instructions, labels))
    # What was last moved to each register: a number, or a symbol from constant bank 4.
    numbers, symbols = {"RZ": 0}, {}
    for index, it in enumerate(instructions):
        name, modifiers, operands = it.name, it.modifiers, it.operands
        for kind in [] if it.is_toolkits else kinds_of(it, index in in_loops):
            counts[kind] += 1
        if (
            name in ("DFMA", "DADD", "DMUL", "DSETP")
            or name == "F2F"
            and "F64" in modifiers
        ):
            counts["fp64"] += 1
        elif name.endswith("MMA"):
            counts["tensor"] += 1
        elif name == "LDG":
            counts[f"load{it.size()}"] += 1
        elif name == "BAR" and "ARV" not in modifiers:
            counts["sync"] += 1
        elif name == "MOV" and (move := re.fullmatch(r"(R\d+), (0x\w+)\s*", operands)):
            numbers[move[1]] = int(move[2], 16)
        elif name == "LDC" and (
            load := re.match(r"(R\d+), c\[0x4\]\[(R\w+)?\+?(0x\w+)?\]", operands)
        ):
            at = (numbers.get(load[2], 0) + int(load[3] or "0", 16)) // 8
            symbols[load[1]] = addresses[at] if at < len(addresses) else ""
        elif name == "CALL" and "ABS" in modifiers:
            target = operands.split()[0].strip("`()")
            if callee := CALLEES.get(symbols.pop(target, target)):
                counts[callee] += 1
    return counts


def nvdisasm_counts(tools: Sequence[str], cubin: Path) -> dict[str, Counts]:
    """By the name of the kernel, with the callees that lie in its section."""
    parts = re.split(
        r"^\s+\.section\s+([^,\s]+)",
        first_that_works(tools, [cubin]),
        flags=re.MULTILINE,
    )
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    addresses = re.findall(r"\.dword\s+(\S+)", sections.get(".nv.constant4", ""))
    return {
        name.removeprefix(".text."): count(code, addresses)
        for name, code in sections.items()
        if name.startswith(".text.") and "STO_CUDA_ENTRY" in code
    }


def cudagate_counts(binary: Path, cubin: Path) -> dict[str, Counts | None]:
    report = json.loads(
        first_that_works([str(binary)], ["inspect", "--format", "json", cubin])
    )
    (image,) = report["files"][0]["modules"][0]["images"]
    return {
        function["name"]: function["counts"]
        for function in image["functions"]
        if function["kernel"]
    }


def cubins(tools: Sequence[str], file: Path) -> Iterator[tuple[str, Path]]:
    """Each cubin from sm_70, with its architecture. They are deleted once the last is given."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            first_that_works(tools, ["-xelf", "all", file.resolve()], Path(folder))
        except ToolError as error:
            if "does not contain device code" not in str(
                error
            ) and "No ELF file found" not in str(error):
                raise
        for cubin in sorted(Path(folder).iterdir()):
            arch = cubin.name.split(".")[-2]
            if int(arch.removeprefix("sm_").rstrip("af")) >= FIRST_COUNTED_SM:
                yield arch, cubin


def sample(tools: Sequence[str], file: Path, most: int) -> Iterator[tuple[str, Path]]:
    """Up to `most` cubins of each architecture, the same ones in every run."""
    with tempfile.TemporaryDirectory() as folder:
        by_arch = defaultdict(list)
        for arch, cubin in cubins(tools, file):
            if (
                cubin.stat().st_size <= LARGEST_CUBIN_BYTES
                and b".nv.constant0." in cubin.read_bytes()
            ):
                by_arch[arch].append(cubin.rename(Path(folder, cubin.name)))
        for arch, found in sorted(by_arch.items()):
            for cubin in random.Random(arch).sample(found, min(most, len(found))):
                yield arch, cubin


def tools_beside(name: str) -> list[str]:
    """In the folders of $CUOBJDUMP and $CUOBJDUMP129, else the one on PATH."""
    known = [os.environ.get(variable) for variable in ("CUOBJDUMP", "CUOBJDUMP129")]
    return [str(Path(tool).with_name(name)) for tool in known if tool] or [name]


def differences(ours: Counts | None, theirs: Counts | None) -> str:
    ours, theirs = ours or {}, theirs or {}
    return ", ".join(
        f"{kind}: cudagate {ours.get(kind)}, nvdisasm {theirs.get(kind)}"
        for kind in KINDS
        if ours.get(kind) != theirs.get(kind)
    )


def main() -> int:
    parser = common_arguments(__doc__)
    parser.add_argument(
        "--cubins",
        type=int,
        default=2,
        help="how many to take of each architecture in each file",
    )
    arguments = parser.parse_args()

    compared: Counter[str] = Counter()
    instructions: Counter[str] = Counter()
    differing = 0
    files = [
        file
        for path in arguments.paths
        for file in binaries(path)
        if not is_cubin(file)
    ]
    try:
        for file in files:
            for arch, cubin in sample(
                tools_beside("cuobjdump"), file, arguments.cubins
            ):
                theirs = nvdisasm_counts(tools_beside("nvdisasm"), cubin)
                ours = cudagate_counts(arguments.cudagate.resolve(), cubin)
                compared[arch] += len(theirs)
                for name in sorted(ours.keys() | theirs.keys()):
                    instructions.update(theirs.get(name, {}))
                    if ours.get(name) != theirs.get(name):
                        differing += 1
                        print(
                            f"{cubin.name} {name}\n  {differences(ours.get(name), theirs.get(name))}"
                        )
    except (ToolError, OSError) as error:
        print(f"error: {file}: {error}", file=sys.stderr)
        return 2
    print(
        "kernels:",
        ", ".join(f"{arch} {total}" for arch, total in sorted(compared.items())),
    )
    print(
        "instructions:",
        ", ".join(f"{kind} {total}" for kind, total in instructions.items()),
    )
    print(f"{compared.total()} kernels compared; {differing} differ")
    return 1 if differing else 0 if compared.total() else 2


if __name__ == "__main__":
    sys.exit(main())
