"""How the Action gets its binary: a release served on loopback, or a build of its checkout."""

import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml
from runner import BASH, CUDAGATE, ROOT, Job, write_script

REPOSITORY, TAG = "owner/fork", "v1.2.3"
LINUX_ASSET = "cudagate-x86_64-unknown-linux-musl"
RELEASE = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]
PLATFORMS = {
    "x86_64-unknown-linux-musl": ("Linux", "X64"),
    "aarch64-unknown-linux-musl": ("Linux", "ARM64"),
    "x86_64-apple-darwin": ("macOS", "X64"),
    "aarch64-apple-darwin": ("macOS", "ARM64"),
    "x86_64-pc-windows-msvc": ("Windows", "X64"),
}

# Both stand in for minutes of compiling, and give a program that runs the real cudagate.
MATURIN = f"""
while [[ $1 != --target ]]; do shift; done
binary=target/$2/release/cudagate
[[ $2 == *windows* ]] && binary+=.exe
mkdir -p dist "${{binary%/*}}"
printf '#!/bin/sh\\necho built for %s\\nexec "{CUDAGATE}" "$@"\\n' "$2" >"$binary"
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "cudagate"\nversion = "1.2.3"\nedition = "2021"\n',
    "Cargo.lock": 'version = 4\n\n[[package]]\nname = "cudagate"\nversion = "1.2.3"\n',
    "src/main.rs": f"""
        use std::{{env::args_os, os::unix::process::CommandExt, process::Command}};
        fn main() {{ panic!("{{}}", Command::new("{CUDAGATE}").args(args_os().skip(1)).exec()) }}
    """,
}


def run_release_step(job, name, folder, **variables):
    [step] = [step for step in RELEASE[job]["steps"] if step.get("name") == name]
    command = [*BASH, step["run"]]
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)


@pytest.fixture
def release(tmp_path):
    """The files that the release workflow's own steps make, where GitHub would serve them."""
    build = tmp_path / "build"
    shutil.copytree(ROOT / "scripts", build / "scripts")
    path = f"{write_script(build / 'bin/maturin', MATURIN).parent}:{os.environ['PATH']}"
    for entry in RELEASE["build"]["strategy"]["matrix"]["include"]:
        step = "Build the binary and the wheel"
        run_release_step("build", step, build, TARGET=entry["target"], PATH=path)
    run_release_step("github", "Write checksums", build)
    served = tmp_path / "served" / REPOSITORY / "releases/download" / TAG
    return shutil.copytree(build / "dist", served)


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def start_job(tmp_path, server):
    def start(ref, context=None, **variables):
        checkout = tmp_path / "_actions" / REPOSITORY / ref
        if not checkout.exists():
            shutil.copytree(ROOT / "action", checkout / "action")
            for name, text in CRATE.items():
                (checkout / name).parent.mkdir(exist_ok=True)
                (checkout / name).write_text(text)
        context = context or (REPOSITORY, ref)
        job = Job(tmp_path, checkout, *context, GITHUB_SERVER_URL=server, **variables)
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
def test_each_runner_downloads_its_own_binary(release, start_job, target):
    system, arch = PLATFORMS[target]
    result = gate(start_job(TAG, RUNNER_OS=system, RUNNER_ARCH=arch))
    assert installed_by(result) == {"Download cudagate"}
    assert f"built for {target}\n" in result.log


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (LINUX_ASSET, "#!/bin/sh\ntouch ran\n", "not what the release's SHA256SUMS"),
        ("SHA256SUMS", "", "not what the release's SHA256SUMS"),
        (LINUX_ASSET, None, "Could not download"),
        ("SHA256SUMS", None, "Could not download"),
    ],
)
def test_an_unverified_download_never_runs(release, start_job, name, text, reason):
    (release / name).unlink()
    if text is not None:
        (release / name).write_text(text)
    job = start_job(TAG)
    # The second use must not pick up what the first one left.
    for result in (gate(job), gate(job)):
        assert result.status == 2
        assert reason in result.log
        assert "Check" not in result.steps
    assert not (job.workspace / "ran").exists()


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


@pytest.mark.parametrize(
    ("ref", "options"),
    [
        ("v1", {}),
        ("0123456789abcdef0123456789abcdef01234567", {}),
        (TAG, {"RUNNER_ARCH": "ARM"}),
        (TAG, {"context": ("", "")}),
        (TAG, {"context": ("someone/wrapper", TAG)}),
        ("main", {"context": (REPOSITORY, TAG)}),
    ],
)
def test_anything_but_its_own_release_is_built(release, start_job, ref, options):
    assert installed_by(gate(start_job(ref, **options))) == {"Build cudagate"}


def test_the_callers_toolchain_file_does_not_choose_the_compiler(start_job):
    job = start_job("main")
    job.variables.pop("RUSTUP_TOOLCHAIN", None)
    toolchain = '[toolchain]\npath = "/no/such/toolchain"\n'
    (job.workspace / "rust-toolchain.toml").write_text(toolchain)
    assert installed_by(gate(job)) == {"Build cudagate"}
