"""The pinned wheels and the peer, downloaded on first use."""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# cuobjdump runs nvdisasm for -sass.
PEER = ["nvidia-cuda-cuobjdump==13.5.76", "nvidia-cuda-nvdisasm==13.5.76"]
JAX = "jax[cuda12]==0.10.2"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
WHEELS_ONLY = ["--no-deps", "--only-binary=:all:", "--python-version", "3.11"]


class Package(NamedTuple):
    requirement: str
    library: str
    # For pip, where the usual ones find no wheel.
    options: tuple[str, ...] = ()

    @property
    def folder(self) -> str:
        return self.requirement.replace("==", "-")


TORCH = Package("torch==2.16.0", "torch/lib/libtorch_cuda.so")
VLLM = Package("vllm==0.35.0", "vllm/_C_stable_libtorch.abi3.so")
TORCHVISION = Package("torchvision==0.29.2", "torchvision/_C_stable.so")
XGBOOST = Package("xgboost==3.2.0", "xgboost/lib/libxgboost.so")
NCCL = Package("nvidia-nccl-cu12==2.32.7", "nvidia/nccl/lib/libnccl.so.2")
ONNXRUNTIME_ROCM = Package(
    "onnxruntime-rocm==1.22.2.post1",
    "onnxruntime/capi/libonnxruntime_providers_rocm.so",
    ("--python-version", "3.12", "--platform", "manylinux_2_35_x86_64"),
)


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Fills a missing folder under another name, so an interrupted run leaves no half of one."""
    if not folder.exists():
        print(f"preparing: {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, folder.name)
            fill(partial)
            partial.rename(folder)
    return folder


def download_peer(cache: Path) -> Path:
    def install(folder: Path) -> None:
        command = [*PIP, "install", *WHEELS_ONLY, "--target", str(folder), *PEER]
        subprocess.run(command, check=True)

    return cached(cache / "cuda-tools-13.5", install) / "nvidia/cu13/bin/cuobjdump"


def download_environment(cache: Path, requirement: str) -> Path:
    """A package with all that it needs, NVIDIA's libraries included."""

    def install(folder: Path) -> None:
        options = [option for option in WHEELS_ONLY if option != "--no-deps"]
        command = [*PIP, "install", *options, "--target", str(folder), requirement]
        subprocess.run(command, check=True)

    name = requirement.replace("==", "-")
    return cached(cache / "environments" / name, install)


class Corpus(NamedTuple):
    """Two folders, each with one NAME-VERSION folder per package."""

    wheels: Path
    unpacked: Path

    def wheel(self, package: Package) -> Path:
        def download(folder: Path) -> None:
            options = [*WHEELS_ONLY, *package.options, "--dest", str(folder)]
            subprocess.run(
                [*PIP, "download", *options, package.requirement], check=True
            )

        (wheel,) = cached(self.wheels / package.folder, download).glob("*.whl")
        return wheel

    def folder(self, package: Package) -> Path:
        def unpack(folder: Path) -> None:
            with zipfile.ZipFile(self.wheel(package)) as archive:
                archive.extractall(folder)

        return cached(self.unpacked / package.folder, unpack)

    def library(self, package: Package) -> Path:
        return self.folder(package) / package.library
