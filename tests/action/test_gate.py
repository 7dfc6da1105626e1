"""The Action with a ready binary: verdicts, reports and inputs."""

import json
import os
from pathlib import Path

import pytest
from runner import CUDAGATE, Job, write_script

ARCHS = "7.5 8.0 9.0+PTX"


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    job.add("coverage/complete.so", "good.so")
    job.add("coverage/dropped-sm75.so", "bad.so")
    return job


def gate(job, **inputs):
    return job.use(**{"binary": CUDAGATE, "archs": ARCHS, "paths": "good.so"} | inputs)


def report(result):
    return json.loads(Path(result.outputs["json-file"]).read_text())


def uploaded_results(result):
    [(_, sarif)] = result.uploads
    return json.loads(sarif)["runs"][0]["results"]


def outcome(result):
    return result.status, *(
        result.outputs[n] for n in ("verdict", "errors", "warnings")
    )


def assert_refused(result, reason):
    assert (result.status, result.outputs["verdict"]) == (2, "error")
    assert reason in result.log
    assert result.uploads == []
    assert result.outputs["sarif-file"] == ""


def test_a_pass_uploads_an_empty_report_which_closes_old_alerts(job):
    result = gate(job)
    assert outcome(result) == (0, "pass", "0", "0")
    assert uploaded_results(result) == []
    assert "::error" not in result.log
    assert result.summary


def test_a_failure_is_reported_everywhere_and_fails_the_step(job):
    result = gate(job, paths="bad.so")
    assert outcome(result) == (1, "fail", "1", "0")
    assert [r["ruleId"] for r in uploaded_results(result)] == ["missing-arch"]
    lines = [line for line in result.log.splitlines() if "missing-arch" in line]
    assert sorted({line.startswith("::error ") for line in lines}) == [False, True]
    assert "missing-arch" in result.summary
    [run] = json.loads(Path(result.outputs["sarif-file"]).read_text())["runs"]
    assert run["results"] == uploaded_results(result)
    assert sorted(os.listdir(job.workspace)) == ["bad.so", "good.so"]


def test_an_unreadable_artifact_is_an_error_and_the_rest_is_uploaded(job):
    cut = job.add("containers/zstd.fatbin", "cut.fatbin")
    os.truncate(cut, 1000)
    result = gate(job, paths="cut.fatbin\nbad.so")
    assert (result.status, result.outputs["verdict"]) == (2, "error")
    rules = {r["ruleId"] for r in uploaded_results(result)}
    assert rules == {"unreadable", "missing-arch"}


def test_a_bad_policy_uploads_nothing(job):
    (job.workspace / "cudagate.yml").write_text("limitz: {local: 0}\n")
    result = gate(job)
    assert_refused(result, "limitz")
    assert "::error" in result.log
    assert "limitz" in result.summary


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"paths": "dist/*.whl"}, "dist/*.whl"),
        ({"max_registers": "many"}, "many"),
        ({"jobs": "several"}, "several"),
        ({"require_ptx": "ture"}, "ture"),
        ({"deny_warnings": "1"}, "'deny-warnings' must be true or false"),
        ({"upload_sarif": "no"}, "'upload-sarif' must be auto, true or false"),
        ({"working_directory": "absent"}, "'working-directory' is not a folder"),
        ({"sarif_category": "a\nverdict=pass"}, "must be one line"),
    ],
)
def test_a_mistaken_input_is_an_error(job, inputs, reason):
    assert_refused(gate(job, **inputs), reason)


@pytest.mark.parametrize("body", ["exit 0", "kill -9 $$", f'"{CUDAGATE}" "$@"; exit 0'])
def test_a_status_that_the_report_does_not_bear_out_is_an_error(job, body):
    binary = write_script(job.temp / "impostor", body)
    assert_refused(gate(job, binary=binary, paths="bad.so"), "exited with status")


@pytest.mark.parametrize(
    ("fixture", "name", "passing", "failing", "rule"),
    [
        ("coverage/no-ptx.fatbin", "archs", "80", "75", "missing-arch"),
        ("coverage/no-ptx.fatbin", "gpus", "A100,H100", "A100,T4", "unsupported-gpu"),
        ("coverage/no-ptx.fatbin", "require_ptx", "false", "true", "missing-ptx"),
        ("coverage/no-ptx.fatbin", "driver", "580", "535", "driver-too-old"),
        ("containers/executable", "cuda", "13.0", "12.1", "cuda-mismatch"),
        ("sample.so", "max_registers", "16", "15", "registers"),
        ("sample.so", "max_local", "1KB", "0", "local-memory"),
    ],
)
def test_each_flag_reaches_the_gate(job, fixture, name, passing, failing, rule):
    job.add(fixture, "good.so")
    assert gate(job, **{"archs": "80", name: passing}).status == 0
    result = gate(job, **{"archs": "80", name: failing})
    assert result.status == 1
    assert {finding["rule"] for finding in report(result)["findings"]} == {rule}


def test_a_baseline_and_deny_warnings(job):
    job.add("releases/v1/libops.so", "old/libops.so")
    job.add("releases/v1-newer-toolkit/libops.so", "new/libops.so")
    inputs = {"paths": "new/libops.so", "baseline": "old/libops.so"}
    assert outcome(gate(job, **inputs)) == (0, "pass", "0", "2")
    assert gate(job, deny_warnings="true", **inputs).status == 1


def test_each_line_of_with_is_a_path(job):
    recorder = write_script(job.temp / "recorder", "printf '%s\\n' \"$@\" >arguments")
    gate(job, binary=recorder, **{"with": "deps/a b.whl\r\n\nother\n"})
    arguments = (job.workspace / "arguments").read_text().splitlines()
    given = [argument for argument in arguments if argument.startswith("--with")]
    assert given == ["--with=deps/a b.whl", "--with=other"]


def test_reports_name_files_from_the_workspace_whatever_the_working_directory(job):
    job.add("coverage/dropped-sm75.so", "sub dir/dist/ops.so")
    policy = f"artifacts: dist/*.so\narchs: {ARCHS}\n"
    (job.workspace / "sub dir/gate.yml").write_text(policy)
    write_script(job.workspace / "tools/gate", f'exec "{CUDAGATE}" "$@"')
    result = job.use(
        binary="tools/gate", working_directory="sub dir", policy="gate.yml"
    )
    [finding] = uploaded_results(result)
    location = finding["locations"][0]["physicalLocation"]
    assert location["artifactLocation"]["uri"] == "sub%20dir/gate.yml"
    assert "::error file=sub dir/gate.yml,line=2," in result.log


def test_paths_are_one_per_line_and_stay_text(job):
    names = ["two words.so", "$(touch ran) `touch ran`;'\"&.so", "--help"]
    for name in names:
        job.add("coverage/dropped-sm75.so", name)
    result = gate(job, paths="\r\n\r\n  ".join(names) + "\n")
    assert sorted(f["file"] for f in report(result)["findings"]) == sorted(names)
    assert not (job.workspace / "ran").exists()


@pytest.mark.parametrize(
    "name",
    [
        "policy",
        "archs",
        "gpus",
        "driver",
        "cuda",
        "max-registers",
        "max-local",
        "baseline",
        "jobs",
    ],
)
def test_a_value_arrives_as_one_argument(job, name):
    value = "-x $(touch ran) `touch ran`; * '\" \\ $HOME\nsecond line"
    recorder = write_script(job.temp / "recorder", "printf '%s\\0' \"$@\" >arguments")
    gate(job, binary=recorder, **{name: value})
    assert f"--{name}={value}" in (job.workspace / "arguments").read_text().split("\0")
    assert not (job.workspace / "ran").exists()


def test_two_uses_in_one_job_keep_their_own_reports_and_categories(job):
    first, second = gate(job, paths="bad.so"), gate(job)
    assert (report(first)["verdict"], report(second)["verdict"]) == ("fail", "pass")
    assert first.uploads[0][0] != second.uploads[0][0]


def test_the_category_is_the_same_in_each_run_and_differs_across_a_matrix(
    tmp_path, job
):
    def category(matrix_index):
        job = Job(tmp_path)
        job.matrix_index = matrix_index
        return gate(job).uploads[0][0]

    assert category("0") == category("0") != category("1")


def test_the_upload_can_be_named_or_switched_off(job):
    assert gate(job, sarif_category="cu12 wheels").uploads[0][0] == "cu12 wheels"
    result = gate(job, upload_sarif="false")
    assert result.uploads == []
    assert Path(result.outputs["sarif-file"]).is_file()


def test_the_binary_can_be_a_command_on_the_path(job):
    job.variables["PATH"] += f"{os.pathsep}{CUDAGATE.parent}"
    assert gate(job, binary="cudagate").status == 0
    result = gate(job, binary="tools/absent")
    assert result.status == 2
    assert "'binary' is neither" in result.log
