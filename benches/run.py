#!/usr/bin/env python3
"""Measure cudagate against cuobjdump, against itself and at scale; print Markdown tables.

Needs x86-64 Linux, pip, unzip, about 3 GB of disk and, for cuobjdump, 6 GB of memory.
The other tables need about 25 GB of disk more.
Without --binary it also needs what scripts/package.sh does.
The targets are for 2 cores: use `taskset -c 0,1` on a larger machine.
Missed targets are listed after the tables; a failed run ends the script with status 1.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

import images
import synthetic
from corpus import (
    JAX,
    NCCL,
    ONNXRUNTIME_ROCM,
    TORCH,
    TORCHVISION,
    VLLM,
    XGBOOST,
    Corpus,
    cached,
    download_environment,
    download_peer,
)
from measure import BenchError, Cost, Job, best_of, run

ROOT = Path(__file__).resolve().parent.parent
CEILINGS = ["--max-registers", "255", "--max-local", "512KB"]
STUBS: list[str | Path] = ["--policy", ROOT / "benches/stubs.yml"]
# A published library may fail the gate (status 1); that is still a complete check.
VERDICTS = (0, 1)
TABLES = ("peer", "amd", "relative", "support", "image", "scaling")
PEER_COLUMNS = ["Work", "Peer", "Peer memory", "cudagate", "Faster by", "Peak memory"]


class Bench(NamedTuple):
    binary: Path
    corpus: Corpus
    runs: int
    missed: list[str]

    def check(self, path: Path, flags: Sequence[str | Path] = CEILINGS) -> Job:
        return partial(run, [self.binary, "check", path, *flags], VERDICTS)

    def ratio(
        self, work: str, cost: Cost, base: Cost, least: float = 0, most: float = inf
    ) -> str:
        """`cost` as a multiple of `base`, whose target is from `least` to `most`."""
        ratio = cost.seconds / base.seconds
        text = f"{ratio:,.2f}×" if ratio < 2 else f"{ratio:,.1f}×"
        if not least <= ratio <= most:
            self.missed.append(f"{work}: {text}, for a target of {least or most:,}×")
        return text

    def peak(self, work: str, cost: Cost, most: float = inf) -> str:
        if cost.mebibytes > most:
            self.missed.append(f"{work}: {memory(cost)}, for a target of {most} MiB")
        return memory(cost)

    def against_peer(
        self, work: str, theirs: Cost, ours: Cost, times: int, mebibytes: int
    ) -> list[str]:
        cells = [work, seconds(theirs), memory(theirs), seconds(ours)]
        cells.append(self.ratio(work, theirs, ours, least=times))
        return [*cells, self.peak(work, ours, mebibytes)]


def seconds(cost: Cost) -> str:
    return f"{cost.seconds:.3f} s"


def memory(cost: Cost) -> str:
    return f"{cost.mebibytes:,.0f} MiB"


def unzip_then_list(peer: Path, wheel: Path, unpacked: Path) -> Job:
    """In the peer's favour, it is told beforehand which members hold device code."""
    members = [
        path.relative_to(unpacked)
        for path in sorted(unpacked.rglob("*.so*"))
        if subprocess.run(
            [peer, "-lelf", path], capture_output=True, check=False
        ).stdout
    ]
    if not members:
        raise BenchError(f"{peer} finds no device code in {unpacked}")

    def job() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            steps = [run(["unzip", "-q", wheel, "-d", folder])]
            steps += [run([peer, "-res-usage", folder / name]) for name in members]
        return Cost(sum(s.seconds for s in steps), max(s.mebibytes for s in steps))

    return job


def peer_rows(bench: Bench, peer: Path, floor: Path) -> Iterator[list[str]]:
    def row(
        work: str,
        jobs: Sequence[Job],
        times: int,
        limit: int,
        over_floor: float = inf,
    ) -> list[str]:
        theirs, ours, *bare = best_of(bench.runs, work, jobs)
        cells = bench.against_peer(work, theirs, ours, times, limit)
        if not bare:
            return [*cells, "", ""]
        share = bench.ratio(f"{work}, over the floor", ours, bare[0], most=over_floor)
        return [*cells, seconds(bare[0]), share]

    def ceilings(path: Path, theirs: Job | None = None) -> list[Job]:
        theirs = theirs or partial(run, [peer, "-res-usage", path])
        return [theirs, bench.check(path), partial(run, [floor, path])]

    library, wheel = bench.corpus.library, bench.corpus.wheel(TORCH)
    torch = library(TORCH)
    listing: list[Job] = [
        partial(run, [peer, "-lelf", "-lptx", torch]),
        bench.check(torch, ["--archs", "80"]),
    ]
    unzipped = unzip_then_list(peer, wheel, bench.corpus.folder(TORCH))
    yield [*PEER_COLUMNS, "Floor", "Ours / floor"]
    yield row("Ceilings, torch `libtorch_cuda.so`", ceilings(torch), 6, 200)
    yield row("Ceilings, vllm `_C_stable_libtorch`", ceilings(library(VLLM)), 4, 200)
    yield row("Ceilings, xgboost", ceilings(library(XGBOOST)), 4, 200)
    yield row("`--archs 80`, torch `libtorch_cuda.so`", listing, 50, 64)
    yield row("Ceilings, the torch wheel", ceilings(wheel, unzipped), 6, 256)
    yield row("Ceilings, NCCL", ceilings(library(NCCL)), 2, 350)
    resources, _, bare = ceilings(torch)
    stubs = [resources, bench.check(torch, STUBS), bare]
    yield row("Stubs, torch `libtorch_cuda.so`", stubs, 6, 200, 1.15)
    vision = library(TORCHVISION)
    stubs = [partial(run, [peer, "-sass", vision]), bench.check(vision, STUBS)]
    yield row("Stubs, torchvision `_C_stable.so`", stubs, 1000, 200)


def amd_rows(bench: Bench, llvm: Path | None) -> Iterator[list[str]]:
    library = bench.corpus.library(ONNXRUNTIME_ROCM)
    objdump, readelf = (
        (llvm or Path()) / name for name in ("llvm-objdump", "llvm-readelf")
    )

    def extract_then_list() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            # The code objects are written beside the file that is named.
            link = Path(folder, "library.so")
            link.symlink_to(library)
            steps = [run([objdump, "--offloading", link])]
            objects = sorted(Path(folder).glob("*gfx*"))
            if not objects:
                raise BenchError(f"{objdump} finds no code object in {library}")
            steps.append(run([readelf, "--notes", *objects]))
        return Cost(sum(s.seconds for s in steps), max(s.mebibytes for s in steps))

    flags = ["--max-registers", "512", "--max-local", "512KB"]
    theirs, ours = best_of(
        bench.runs, "AMD", [extract_then_list, bench.check(library, flags)]
    )
    yield PEER_COLUMNS
    yield bench.against_peer("Ceilings, onnxruntime-rocm", theirs, ours, 10, 150)


def relative_rows(bench: Bench) -> Iterator[list[str]]:
    wheel = bench.corpus.wheel(TORCH)
    with tempfile.TemporaryDirectory() as folder:
        jobs: list[Job] = [
            bench.check(wheel),
            bench.check(wheel, ["--gpus", "T4,A100,L4,H100,B200"]),
            partial(run, [bench.binary, "snapshot", wheel, "-o", Path(folder, "lock")]),
            partial(run, [bench.binary, "diff", wheel, wheel]),
        ]
        base, gpus, snapshot, diff = best_of(bench.runs, "the torch wheel", jobs)
    yield ["On the torch wheel", "Time", "Times ceilings", "Peak memory"]
    yield ["Ceilings", seconds(base), "", memory(base)]
    for work, cost, most, limit in [
        ("`check --gpus`, five GPUs", gpus, 1.3, inf),
        ("`snapshot`", snapshot, 2, 512),
        ("`diff`, which reads it twice", diff, 4, 512),
    ]:
        ratio = bench.ratio(work, cost, base, most=most)
        yield [work, seconds(cost), ratio, bench.peak(work, cost, limit)]


def support_rows(bench: Bench, environment: Path) -> Iterator[list[str]]:
    def support(path: Path) -> Job:
        return partial(run, [bench.binary, "support", path, "--gpus", "H100"])

    jobs = [support(environment / "torch"), support(environment)]
    alone, whole = best_of(bench.runs, "the torch environment", jobs)
    yield ["Environment", "`torch` alone", "All of it", "Ratio", "Peak memory"]
    work = "`pip install torch`"
    ratio = bench.ratio(work, whole, alone, most=2.2)
    yield [work, seconds(alone), seconds(whole), ratio, bench.peak(work, whole, 256)]


def image_rows(bench: Bench, folder: Path) -> Iterator[list[str]]:
    def verdict(path: Path, flags: list[str]) -> object:
        """An image that was refused or read in part would be very fast."""
        command = [str(bench.binary), "check", str(path), *flags, "--format", "json"]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        return result.returncode, json.loads(result.stdout)["checked"]

    yield ["The jax environment", "Layers as tarballs", "Image", "Ratio", "Peak memory"]
    for work, form, flags in [
        ("`--gpus`, gzip layers", "gzip", ["--gpus", "RTX 5070"]),
        ("`--gpus`, uncompressed layers", "plain", ["--gpus", "RTX 5070"]),
    ]:
        paths = [folder / form, folder / f"{form}-image"]
        if verdict(paths[0], flags) != verdict(paths[1], flags):
            raise BenchError(f"{paths[1]} and its layers are not judged alike")
        jobs = [bench.check(path, flags) for path in paths]
        layers, image = best_of(bench.runs, work, jobs)
        ratio = bench.ratio(work, image, layers, most=1.2)
        peak = bench.peak(work, image, 512)
        yield [work, seconds(layers), seconds(image), ratio, peak]


def require_counted(bench: Bench, path: Path, unit: str, count: int) -> None:
    """An input that was refused or read in part would scale very well."""
    command = [str(bench.binary), "check", str(path), *CEILINGS, "--format", "json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode not in VERDICTS:
        raise BenchError(f"checking {count} {unit} exited with {result.returncode}")
    if (found := json.loads(result.stdout)["checked"][unit]) != count:
        raise BenchError(f"cudagate checked {found} of {count} {unit}")


def scaling_rows(bench: Bench) -> Iterator[list[str]]:
    yield ["Ceilings on", "N", "Time for N", "Time for 10 N", "Ratio"]
    for work, write, unit, count in [
        ("Kernels in one cubin", synthetic.cubin_kernels, "kernels", 20_000),
        (
            "Kernels in one PTX file, all unmeasured",
            synthetic.ptx_kernels,
            "kernels",
            20_000,
        ),
        ("Modules in one fatbin", synthetic.modules, "modules", 5_000),
        ("Members of one zip", synthetic.zip_members, "files", 5_000),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: Path(folder, str(size)) for size in (count, 10 * count)}
            for size, path in paths.items():
                write(path, size)
                require_counted(bench, path, unit, size)
            small, large = best_of(
                bench.runs, work, [bench.check(p) for p in paths.values()]
            )
        ratio = bench.ratio(work, large, small, most=12)
        yield [work, f"{count:,}", seconds(small), seconds(large), ratio]


def print_table(rows: Iterator[list[str]]) -> None:
    header, *body = rows
    print()
    for row in [header, ["---"] + ["--:"] * (len(header) - 1), *body]:
        print("| " + " | ".join(row) + " |", flush=True)


def build_release() -> Path:
    """The binary that a release ships."""
    target = "x86_64-unknown-linux-gnu"
    subprocess.run(["bash", "scripts/package.sh", target], cwd=ROOT, check=True)
    return ROOT / "dist" / f"cudagate-{target}"


def build_floor() -> Path:
    folder = ROOT / "target"
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(folder)]
    subprocess.run([*command, "--example", "floor"], cwd=ROOT, check=True)
    return folder / "release/examples/floor"


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()

    cache = Path(
        os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "cudagate-bench"
    )
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--tables", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    add("--runs", type=int, default=3, help="report the best of this many (default: 3)")
    add("--binary", type=path, help="a ready cudagate (default: build it)")
    add("--floor", type=path, help="a ready floor example (default: build it)")
    add("--cuobjdump", type=path, help="a ready peer (default: download it)")
    add(
        "--llvm",
        type=path,
        help="holds llvm-objdump and llvm-readelf 22 (default: PATH)",
    )
    add(
        "--cache", type=path, default=cache, help="for downloads (default: %(default)s)"
    )
    add("--wheels", type=path, help="holds NAME-VERSION/*.whl (default: in the cache)")
    add("--unpacked", type=path, help="holds each wheel unpacked as NAME-VERSION/")
    add("--jax", type=path, help="jax, installed (default: download it)")
    add("--torch", type=path, help="torch, installed (default: download it)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def main() -> None:
    options = parse_arguments()
    cache = options.cache
    corpus = Corpus(
        options.wheels or cache / "wheels", options.unpacked or cache / "unpacked"
    )
    bench = Bench(options.binary or build_release(), corpus, options.runs, [])
    cores = len(os.sched_getaffinity(0))
    print(
        f"Least time and greatest memory of {bench.runs} interleaved runs on {cores} cores."
    )
    if "peer" in options.tables:
        peer = options.cuobjdump or download_peer(cache)
        os.environ["PATH"] += f"{os.pathsep}{peer.parent}"
        print_table(peer_rows(bench, peer, options.floor or build_floor()))
    if "amd" in options.tables:
        print_table(amd_rows(bench, options.llvm))
    if "relative" in options.tables:
        print_table(relative_rows(bench))
    if "support" in options.tables:
        environment = options.torch or download_environment(cache, TORCH.requirement)
        print_table(support_rows(bench, environment))
    if "image" in options.tables:
        environment = options.jax or download_environment(cache, JAX)
        folder = cached(cache / "jax-images", partial(images.write_all, environment))
        print_table(image_rows(bench, folder))
    # Last, because writing its inputs raises this script's peak memory, which children inherit.
    if "scaling" in options.tables:
        print_table(scaling_rows(bench))
    for miss in bench.missed:
        print(f"\nMissed: {miss}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
