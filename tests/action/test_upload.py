"""What goes to code scanning, and what happens when it is refused."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from runner import CUDAGATE, FIXTURES, ROOT, Job


def start(tmp_path, **variables):
    job = Job(tmp_path, **variables)
    job.add("coverage/complete.so", "good.so")
    job.add("coverage/dropped-sm75.so", "bad.so")
    return job


def gate(job, paths, **inputs):
    return job.use(binary=CUDAGATE, archs="75", paths=paths, **inputs)


def warnings(result):
    return [line for line in result.log.splitlines() if line.startswith("::warning")]


@pytest.mark.parametrize(
    ("variables", "private", "cure"),
    [
        ({}, "false", "security-events: write"),
        ({}, "true", "code scanning turned on"),
        ({"GITHUB_ACTOR": "dependabot[bot]"}, "false", "only on pull_request"),
    ],
)
def test_a_refusal_is_a_warning_with_its_cure(tmp_path, variables, private, cure):
    job = start(tmp_path, **variables)
    assert warnings(gate(job, "good.so")) == []
    job.accepts_uploads = False
    job.github["event"]["repository"]["private"] = private
    for path, status in [("good.so", 0), ("bad.so", 1)]:
        result = gate(job, path)
        [warning] = warnings(result)
        assert result.status == status
        assert cure in warning
    assert gate(job, "good.so", upload_sarif="true").status == 1


def test_a_merge_queue_uploads_only_when_told_to(tmp_path):
    job = start(tmp_path, GITHUB_REF="refs/heads/gh-readonly-queue/main/pr-1-0123abc")
    result = gate(job, "good.so")
    assert (result.status, result.uploads, warnings(result)) == (0, [], [])
    assert gate(job, "good.so", upload_sarif="true").uploads


def test_an_incomplete_run_closes_no_alert_and_a_complete_one_closes_its_alerts(tmp_path):
    job, alerts = start(tmp_path), {}

    def scan(paths):
        """Each run replaces the alerts of its category."""
        [(category, sarif)] = gate(job, paths, sarif_category="gate").uploads
        for run in json.loads(sarif)["runs"]:
            name = run.get("automationDetails", {"id": f"{category}/"})["id"]
            alerts[name] = {found["ruleId"] for found in run["results"]}
        return set().union(*alerts.values())

    assert scan("bad.so") == {"missing-arch"}
    whole = (FIXTURES / "coverage/dropped-sm75.so").read_bytes()
    (job.workspace / "bad.so").write_bytes(whole[:1000])
    assert scan("bad.so\ngood.so") == {"missing-arch", "unreadable"}
    assert scan("good.so") == set()


@pytest.mark.parametrize("is_repository", [False, True])
def test_the_upload_hashes_no_binary(tmp_path, is_repository):
    job = start(tmp_path)
    if is_repository:
        subprocess.run(["git", "init", "-q", job.workspace], check=True)
    result = gate(job, "bad.so")
    assert '"uri":"bad.so"' in result.uploads[0][1]
    assert result.hashed == []


@pytest.mark.parametrize(
    "inputs",
    [
        {"working_directory": "src", "policy": "ci/gate.yml", "paths": "../bad.so"},
        {"policy": "src/ci/gate.yml", "paths": "bad.so"},
    ],
)
def test_locations_start_at_a_checkout_with_a_path(tmp_path, inputs):
    job = start(tmp_path)
    (job.workspace / "src/.git").mkdir(parents=True)
    # A submodule's files keep their paths in the repository around it.
    (job.workspace / "src/ci/.git").mkdir(parents=True)
    (job.workspace / "src/ci/gate.yml").write_text("archs: 75\n")
    result = job.use(binary=CUDAGATE, **inputs)
    assert "::error file=ci/gate.yml," in result.log
    assert '"uri": "ci/gate.yml"' in Path(result.outputs["sarif-file"]).read_text()


def documented_jobs():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for text in re.findall("```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            if "uses: cudagate/" in text:
                workflow = yaml.safe_load(text)
                yield from workflow.get("jobs", {"": workflow}).values()


@pytest.mark.parametrize("definition", list(documented_jobs()))
def test_each_documented_job_has_the_permissions_that_it_needs(definition):
    needed = {"contents": "read"}
    if definition["steps"][-1]["with"].get("upload-sarif") is not False:
        needed |= {"actions": "read", "security-events": "write"}
    if definition["steps"][-1]["with"].get("baseline") == "auto":
        needed |= {"actions": "read", "pull-requests": "write"}
    assert definition["permissions"] == needed


def test_the_readmes_snippet_passes_a_good_build_in_a_private_repository(tmp_path):
    job = Job(tmp_path)
    job.accepts_uploads = False
    job.github["event"]["repository"]["private"] = "true"
    (job.workspace / "dist").mkdir()
    library = FIXTURES / "coverage/complete.so"
    pack = ["python3", "-m", "zipfile", "-c", "dist/ops.whl", library]
    subprocess.run(pack, cwd=job.workspace, check=True)
    given = next(documented_jobs())["steps"][-1]["with"]
    inputs = {name: json.dumps(value).strip('"') for name, value in given.items()}
    result = job.use(binary=CUDAGATE, **inputs)
    assert (result.status, result.outputs["verdict"]) == (0, "pass")
