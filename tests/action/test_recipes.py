"""The snippets of docs/recipes.md and docs/action.md, run on fixtures."""

import json
import os
import re
import subprocess
import tomllib
import zipfile

import pytest
import yaml
from runner import ACTION, BASH, CUDAGATE, FIXTURES, ROOT, Job, write_script

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
ENV = os.environ | {"PATH": f"{CUDAGATE.parent}{os.pathsep}{os.environ['PATH']}"}
RECIPES = (ROOT / "docs/recipes.md").read_text()
MANUAL = (ROOT / "docs/action.md").read_text()
WORKFLOWS = [
    "A committed lock",
    "A release against the last release",
]


def snippet(heading, language):
    section = RECIPES.split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


def run(folder, *command):
    return subprocess.run(
        command, cwd=folder, env=ENV, capture_output=True, text=True, check=False
    )


def write_wheel(folder, release):
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    with zipfile.ZipFile(folder / f"ops-{release[1:]}-py3-none-any.whl", "w") as wheel:
        wheel.write(FIXTURES / "releases" / release / "libops.so", "ops/libops.so")


@pytest.fixture
def job(tmp_path):
    """A project whose last release and snapshot are both v1."""
    job = Job(tmp_path)
    (job.workspace / "cudagate.yml").write_text(snippet("Recipes", "yaml"))
    write_wheel(job.workspace / "previous", "v1")
    write_wheel(job.workspace / "dist", "v1")
    assert run(job.workspace, *BASH, snippet(WORKFLOWS[0], "sh")).returncode == 0
    return job


@pytest.mark.parametrize("heading", WORKFLOWS)
def test_a_workflow_is_valid_and_catches_growth(job, heading):
    text = snippet(heading, "yaml")
    (job.temp / "workflow.yml").write_text(text)
    lint = run(job.temp, "actionlint", "workflow.yml")
    assert lint.returncode == 0, lint.stdout
    [definition] = yaml.safe_load(text)["jobs"].values()
    inputs = definition["steps"][-1]["with"]
    for release, verdict in [("v1", "pass"), ("v2", "fail")]:
        write_wheel(job.workspace / inputs["paths"].split("/")[0], release)
        result = job.use(binary=CUDAGATE, **inputs)
        assert result.outputs["verdict"] == verdict, result.log
    assert "resource-growth" in result.log


def test_release_notes(job):
    write_wheel(job.workspace / "dist", "v2")
    notes = run(job.workspace, *BASH, snippet(WORKFLOWS[1], "sh"))
    assert notes.returncode == 0
    assert "gains_stack" in notes.stdout


@pytest.mark.parametrize(("heading", "built"), [("Every pull request", "build"), ("cibuildwheel", "wheelhouse")])
def test_a_workflow_without_a_lock_catches_growth(hub, tmp_path, heading, built):
    text = snippet(heading, "yaml")
    (tmp_path / "workflow.yml").write_text(text)
    lint = run(tmp_path, "actionlint", "workflow.yml")
    assert lint.returncode == 0, lint.stdout
    [definition] = yaml.safe_load(text)["jobs"].values()
    *others, last = definition["steps"]

    def play(job, release):
        write_wheel(job.workspace / built, release)
        job.add(f"releases/{release}/libops.so", f"{built}/libops.so")
        for script in [step["run"] for step in others if "cudagate.yml" in step.get("run", "")]:
            assert run(job.workspace, *BASH, script).returncode == 0
        return job.use(binary=CUDAGATE, **last["with"]).outputs["verdict"]

    hub.commit("main", {"ops.cu": FIXTURES / "../src/ops.cu"})
    assert play(hub.push(GITHUB_JOB="recipe"), "v1") == "pass"
    number = hub.propose({})
    assert play(hub.pull_request(number, GITHUB_JOB="recipe"), "v1") == "pass"
    assert play(hub.pull_request(number, GITHUB_JOB="recipe"), "v2") == "fail"
    assert "gains_stack" in hub.comments[0]["body"]


def test_gitlab(job):
    text = snippet("GitLab CI", "yaml")
    (job.temp / "ci.yml").write_text(text)
    lint = run(job.temp, "check-jsonschema", "--builtin-schema=gitlab-ci", "ci.yml")
    assert lint.returncode == 0, lint.stdout
    definition = yaml.safe_load(text)["cudagate"]
    kept = job.temp / "kept.lock"
    write_script(job.temp / "bin/curl", f'cp "{kept}" base.lock; printf "$STATUS"')
    write_script(job.temp / "bin/git", "true")

    def pipeline(**variables):
        env = ENV | {"PATH": f"{job.temp}/bin{os.pathsep}{ENV['PATH']}"} | variables
        script = definition["script"][-1]
        return subprocess.run([*BASH, script], cwd=job.workspace, env=env, check=False).returncode

    (job.workspace / "cudagate.lock").unlink()
    assert pipeline() == 0
    (job.workspace / definition["artifacts"]["paths"][0]).rename(kept)
    write_wheel(job.workspace / "dist", "v2")
    request = {"CI_MERGE_REQUEST_IID": "1"}
    assert pipeline(**request, STATUS="404") == 0
    assert pipeline(**request, STATUS="500") == 2
    assert pipeline(**request, STATUS="200", CI_MERGE_REQUEST_LABELS="bug,cudagate-accept") == 0
    assert pipeline(**request, STATUS="200") == 1
    reports = definition["artifacts"]["reports"]
    quality = json.loads((job.workspace / reports["codequality"]).read_text())
    assert {item["check_name"] for item in quality} == {"resource-growth"}
    assert "<failure" in (job.workspace / reports["junit"]).read_text()


@pytest.mark.parametrize(
    ("kind", "fixture", "passes"),
    [
        ("MODULE", "coverage/complete.so", True),
        ("MODULE", "coverage/one-unit-fewer.so", False),
        ("STATIC", "hidden/rdc-twin.o", False),
        ("STATIC", "containers/object.o", True),
    ],
)
def test_cmake(tmp_path, kind, fixture, passes):
    built, archs = FIXTURES / fixture, "75-real;80-real;90"
    if kind == "STATIC":
        assert run(tmp_path, "ar", "rc", "kernels.a", built).returncode == 0
        built, archs = tmp_path / "kernels.a", "80-real;90"
    project = f"""
        cmake_minimum_required(VERSION 3.18)
        project(recipe NONE)
        add_library(kernels {kind} IMPORTED)
        set_target_properties(kernels PROPERTIES
          IMPORTED_LOCATION "{built}"
          CUDA_ARCHITECTURES "{archs}")
    """
    (tmp_path / "CMakeLists.txt").write_text(project + snippet("A CMake test", "cmake"))
    configure = run(tmp_path, "cmake", ".")
    assert configure.returncode == 0, configure.stderr
    ctest = run(tmp_path, "ctest", "--output-on-failure", "--no-tests=error")
    assert (ctest.returncode == 0) == passes
    assert ("missing-arch" in ctest.stdout) != passes


def test_the_manual_lists_every_input_and_output():
    tables = MANUAL.split("\n## Inputs")[1].split("\n## Code scanning")[0]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    listed = set(re.findall(r"`(.*?)`", " ".join(cells)))
    assert listed == {*ACTION["inputs"], *ACTION["outputs"]}


def test_examples_name_this_version():
    text = RECIPES + MANUAL + (ROOT / "README.md").read_text()
    assert set(re.findall(r"cudagate(?:@v|==)([\d.]*\d)", text)) == {VERSION}
