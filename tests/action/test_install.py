"""How the Action gets its binary: a release served on loopback, or a build of its checkout."""

import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from socketserver import StreamRequestHandler, TCPServer

import pytest
import yaml
from runner import BASH, CUDAGATE, ROOT, Job, write_script

REPOSITORY, TAG = "owner/fork", "v1.2.3"
LINUX_ASSET = "cudagate-x86_64-unknown-linux-gnu"
STOCK_PROGRAMS = "bash cat cut find getconf mkdir sed sha256sum sort tr xargs"
RELEASE = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]
PLATFORMS = {
    "x86_64-unknown-linux-gnu": ("Linux", "X64"),
    "aarch64-unknown-linux-gnu": ("Linux", "ARM64"),
    "x86_64-unknown-linux-musl": ("Linux", "X64"),
    "aarch64-unknown-linux-musl": ("Linux", "ARM64"),
    "x86_64-apple-darwin": ("macOS", "X64"),
    "aarch64-apple-darwin": ("macOS", "ARM64"),
    "x86_64-pc-windows-msvc": ("Windows", "X64"),
}

# Both stand in for minutes of compiling, and give a program that runs the real cudagate.
MATURIN = f"""
while [[ $1 != --target ]]; do shift; done
binary=${{CARGO_TARGET_DIR:-target}}/$2/release/cudagate
[[ $2 == *windows* ]] && binary+=.exe
mkdir -p dist "${{binary%/*}}"
printf '#!/bin/sh\\necho built for %s\\nexec "{CUDAGATE}" "$@"\\n' "$2" >"$binary"
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "cudagate"\nversion = "1.2.3"\nedition = "2021"\n',
    "Cargo.lock": 'version = 4\n\n[[package]]\nname = "cudagate"\nversion = "1.2.3"\n',
    "crates/part.rs": "",
    "src/main.rs": f"""
        use std::{{env::args_os, os::unix::process::CommandExt, process::Command}};
        fn main() {{ panic!("{{}}", Command::new("{CUDAGATE}").args(args_os().skip(1)).exec()) }}
    """,
}


def run_release_step(job, name, folder, **variables):
    [step] = [step for step in RELEASE[job]["steps"] if step.get("name") == name]
    command = [*BASH, step["run"]]
    env = os.environ | {"CARGO_TARGET_DIR": str(folder / "target")} | variables
    subprocess.run(command, cwd=folder, env=env, check=True)


def write_sources(folder):
    for name in ("action", "scripts"):
        shutil.copytree(ROOT / name, folder / name)
    for name, text in CRATE.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def release(tmp_path, server):
    """The files that the release workflow's own steps make, where GitHub would serve them."""
    build = tmp_path / "build"
    write_sources(build)
    identity = "-c user.name=test -c user.email=test@example.invalid"
    start = f"git init -qb main && git add . && git {identity} commit -qm Start && git switch -qd"
    subprocess.run([*BASH, start], cwd=build, check=True)
    path = f"{write_script(build / 'bin/maturin', MATURIN).parent}:{os.environ['PATH']}"
    for entry in RELEASE["build"]["strategy"]["matrix"]["include"]:
        step = "Build the binary and the wheel"
        run_release_step("build", step, build, TARGET=entry["target"], PATH=path)
    place = {"GITHUB_SERVER_URL": server, "GITHUB_REPOSITORY": REPOSITORY}
    for step in ("Write checksums", "Pin the binaries in a commit"):
        run_release_step("github", step, build, **place)
    served = tmp_path / "served" / REPOSITORY / "releases/download" / TAG
    return shutil.copytree(build / "dist", served)


@pytest.fixture
def stock_path(tmp_path):
    """Only programs of Ubuntu's base system: no curl, cargo, git, pip, Python or node."""
    folder = tmp_path / "stock"
    folder.mkdir()
    for name in STOCK_PROGRAMS.split():
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def start_job(tmp_path, release):
    def start(ref, **variables):
        """Like the runner, it takes the files at `ref`, and no history."""
        checkout = tmp_path / "_actions" / REPOSITORY / ref
        if not checkout.exists():
            checkout.mkdir(parents=True)
            unpack = [*BASH, 'git archive "$0" | tar -xC "$1"', ref, checkout]
            subprocess.run(unpack, cwd=tmp_path / "build", check=True)
        job = Job(tmp_path, checkout, **variables)
        job.add("coverage/dropped-sm75.so", "ops.so")
        return job

    return start


def gate(job):
    return job.use(paths="ops.so", archs="75")


def installed_by(result):
    assert result.outputs["verdict"] == "fail", result.log
    return set(result.steps) & {"Download cudagate", "Build cudagate"}


def test_the_action_and_the_release_know_the_same_assets(release):
    locate = (ROOT / "action/locate.sh").read_text()
    wanted = set(re.findall(r"echo (cudagate-\S+)", locate))
    assert wanted == set(os.listdir(release)) - {"SHA256SUMS"}
    assert len(wanted) == len(PLATFORMS)


@pytest.mark.parametrize("target", PLATFORMS)
def test_each_runner_downloads_its_own_binary(tmp_path, start_job, target):
    system, arch = PLATFORMS[target]
    libc = "echo glibc 2.17" if target.endswith("gnu") else "exit 1"
    path = f"{write_script(tmp_path / 'libc/getconf', libc).parent}:{os.environ['PATH']}"
    result = gate(start_job(TAG, RUNNER_OS=system, RUNNER_ARCH=arch, PATH=path))
    assert installed_by(result) == {"Download cudagate"}
    assert f"built for {target}\n" in result.log


def test_a_stock_image_installs_at_the_tag_and_at_its_commit(tmp_path, start_job, stock_path):
    """The stand-in runner has no ref or repository to give, as inside another composite action."""
    commit = subprocess.check_output(["git", "rev-parse", TAG], cwd=tmp_path / "build", text=True)
    for ref in (TAG, commit.strip()):
        result = gate(start_job(ref, PATH=stock_path))
        assert installed_by(result) == {"Download cudagate"}
        assert len(result.uploads) == 1
    result = gate(start_job("main", PATH=stock_path))
    assert result.status == 2
    assert "Use a release's tag or commit" in result.log


def test_a_replaced_binary_never_runs_though_the_release_vouches_for_it(release, start_job):
    (release / LINUX_ASSET).write_text("#!/bin/sh\ntouch ran\n")
    subprocess.run([*BASH, "sha256sum cudagate-* >SHA256SUMS"], cwd=release, check=True)
    job = start_job(TAG)
    # The second use must not pick up what the first one left.
    for result in (gate(job), gate(job)):
        assert result.status == 1
        assert "but this commit pins" in result.log
        assert "Check" not in result.steps
    assert not (job.workspace / "ran").exists()


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_a_download_goes_through_a_proxy(start_job, server, scheme):
    tunnels = []

    class Proxy(StreamRequestHandler):
        def handle(self):
            tunnels.append(self.rfile.readline().split()[1].decode())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")

    with TCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        address = f"{scheme}127.0.0.1:{proxy.server_address[1]}"
        job = start_job(TAG, http_proxy=address, HTTP_PROXY=address, no_proxy="", NO_PROXY="")
        result = gate(job)
        proxy.shutdown()
    assert server.removeprefix("http://") in tunnels[0]
    assert installed_by(result) == {"Download cudagate", "Build cudagate"}


def test_a_download_that_fails_is_built_instead(release, start_job):
    (release / LINUX_ASSET).unlink()
    result = gate(start_job(TAG))
    assert installed_by(result) == {"Download cudagate", "Build cudagate"}
    assert "::Could not download" in result.log


@pytest.mark.parametrize("ref", [TAG, "main"])
def test_a_second_use_installs_nothing(release, start_job, ref):
    job = start_job(ref)
    assert len(installed_by(gate(job))) == 1
    assert installed_by(gate(job)) == set()


def test_a_build_is_cached_though_the_gate_fails_until_a_source_changes(
    tmp_path, start_job
):
    assert installed_by(gate(start_job("main"))) == {"Build cudagate"}
    assert installed_by(gate(start_job("main"))) == set()
    with (tmp_path / "_actions" / REPOSITORY / "main/src/main.rs").open("a") as source:
        source.write("// changed\n")
    assert installed_by(gate(start_job("main"))) == {"Build cudagate"}


def test_a_platform_without_a_binary_is_built(start_job):
    assert installed_by(gate(start_job(TAG, RUNNER_ARCH="ARM"))) == {"Build cudagate"}


def test_sources_that_changed_since_the_release_are_built(tmp_path, start_job):
    job = start_job(TAG)
    (tmp_path / "_actions" / REPOSITORY / TAG / "src/new.rs").touch()
    assert installed_by(gate(job)) == {"Build cudagate"}


def test_on_windows_the_linker_is_the_compilers_own(tmp_path, start_job):
    write_script(tmp_path / "git/cargo", "link.exe; exit 1")
    write_script(tmp_path / "git/link.exe", "echo linked by Git")
    write_script(tmp_path / "msvc/link.exe", "echo linked by MSVC")
    write_script(tmp_path / "msvc/cl.exe", "")
    path = f"{tmp_path}/git:{tmp_path}/msvc:{os.environ['PATH']}"
    assert "linked by MSVC" in gate(start_job("main", RUNNER_OS="Windows", PATH=path)).log


def test_the_callers_toolchain_file_does_not_choose_the_compiler(start_job):
    job = start_job("main")
    job.variables.pop("RUSTUP_TOOLCHAIN", None)
    toolchain = '[toolchain]\npath = "/no/such/toolchain"\n'
    (job.workspace / "rust-toolchain.toml").write_text(toolchain)
    assert installed_by(gate(job)) == {"Build cudagate"}
