"""`baseline: auto`: which snapshot a run compares with, and when it saves its own."""

import json
import random
import shutil
from pathlib import Path

import pytest
from hub import FORK, NOTHING, V1, V2, WITHOUT_T4, gate
from runner import FIXTURES

SOURCE = (FIXTURES / "../src/ops.cu").read_text()
GROWTH = "growth: {registers: 8, local: 0}\n"


def verdict(job, **inputs):
    return gate(job, comment="false", **inputs).outputs["verdict"]


def report(result):
    return json.loads(Path(result.outputs["json-file"]).read_text())


def compared_with(job, **inputs):
    """The start of a commit's name, or None."""
    result = gate(job, comment="false", **inputs)
    assert result.outputs["verdict"] != "error", result.log
    if "nothing is compared" in result.summary:
        assert "::warning" in result.log
        assert "`growth` was not judged" in result.summary
        return None
    return result.summary.split("Compared with ")[1][:7]


def advance(hub, files=(), branch="main"):
    commit = hub.commit(branch, files)
    gate(hub.push(branch))
    return commit[:7]


def test_a_regression_fails_its_pull_request_and_is_red_once_on_the_branch(hub):
    assert verdict(hub.pull_request(hub.propose({"README": "words"}))) == "pass"
    number = hub.propose(V2)
    result = gate(hub.pull_request(number), comment="false")
    assert result.status == 1
    assert "cudagate-accept" in result.log
    assert "cudagate snapshot" not in result.log
    assert Path(result.outputs["snapshot-file"]).read_text().startswith("cudagate snapshot")
    assert len(hub.artifacts) == 1
    hub.merge(number)
    assert verdict(hub.push()) == "fail"
    hub.commit("main")
    assert verdict(hub.push()) == "pass"
    assert len(hub.artifacts) == 3


def test_the_base_is_what_was_merged_and_not_what_the_event_says(hub):
    first = hub.git("rev-parse", "main")[:7]
    number = hub.propose({"README": "words"})
    newer = advance(hub, V2)
    assert compared_with(hub.pull_request(number)) == newer
    without_git = hub.pull_request(number)
    shutil.rmtree(without_git.workspace / ".git")
    assert compared_with(without_git) == newer
    # The head alone has nothing of the newer commit.
    assert compared_with(hub.pull_request(number, checkout=hub.pull(number)["head"]["sha"])) == first


def test_a_merge_that_cannot_be_compared_still_has_its_base(hub):
    hub.faults.append(("/compare/", 404, {}))
    assert verdict(hub.pull_request(hub.propose(V2))) == "fail"


def test_a_new_branch_a_force_push_and_a_tag(hub):
    main = hub.git("rev-parse", "main")[:7]
    hub.commit("release", start="main")
    dropped = hub.commit("release", V2)
    assert compared_with(hub.push("release", before=NOTHING)) == main
    hub.commit("release", {"README": "words"}, start="main")
    assert compared_with(hub.push("release", before=dropped)) == main
    assert compared_with(hub.push("release", before="f" * 40)) == main
    saved = len(hub.artifacts)
    hub.git("tag", "v1", "main")
    assert compared_with(hub.push("v1", before=NOTHING, kind="tags")) == main
    assert len(hub.artifacts) == saved


def test_the_nearest_first_parent_is_taken_and_its_distance_is_said(hub):
    side = hub.propose({"side": "a"})
    near = advance(hub, {"main": "a"})
    # Neither a merged side branch nor a later commit is a first parent.
    gate(hub.job("push", {"before": NOTHING}, "refs/heads/main", hub.pull(side)["head"]["sha"], "main"))
    hub.merge(side)
    for _ in range(120):
        hub.commit("main")
    job = hub.pull_request(hub.propose(V2))
    advance(hub, V2)
    result = gate(job, comment="false")
    assert f"Compared with {near}, 121 commits before the base" in result.summary
    assert result.status == 1


def test_an_expired_snapshot_is_none(hub):
    hub.artifacts[0]["expired"] = True
    assert compared_with(hub.pull_request(hub.propose(V2))) is None


def test_the_newest_twin_is_found_on_any_page(hub):
    [older] = hub.artifacts
    rerun = hub.push()
    shutil.copy(V2["libops.so"], rerun.workspace)
    gate(rerun)
    for number in range(250):
        run = older["workflow_run"] | {"head_sha": f"{number:040}"}
        hub.artifacts.append(older | {"id": next(hub.ids), "workflow_run": run})
    number = hub.propose(V2)
    for seed in range(3):
        random.Random(seed).shuffle(hub.artifacts)
        assert verdict(hub.pull_request(number)) == "pass"


@pytest.mark.parametrize(
    ("forged", "is_trusted"),
    [
        ({}, True),
        ({"head_repository_id": FORK}, False),
        ({"event": "pull_request"}, False),
        ({"event": "pull_request_target"}, False),
        ({"head_branch": "topic"}, False),
        (None, False),
    ],
)
def test_only_a_push_to_the_branch_is_trusted(hub, forged, is_trusted):
    job = hub.push()
    shutil.copy(V2["libops.so"], job.workspace)
    gate(job)
    artifact = hub.artifacts[-1]
    hub.runs[artifact["workflow_run"]["id"]] |= forged or {}
    artifact["workflow_run"] = None if forged is None else artifact["workflow_run"] | forged
    assert verdict(hub.pull_request(hub.propose(V2, origin=FORK))) == ("pass" if is_trusted else "fail")


def test_a_damaged_snapshot_is_no_pass(hub):
    files = hub.artifacts[0]["files"]
    files["cudagate.lock"] = files["cudagate.lock"][:-40]
    assert verdict(hub.pull_request(hub.propose(V1))) == "error"


def test_the_baseline_excuses_no_limit(hub):
    advance(hub, {"cudagate.yml": "artifacts: libops.so\nlimits: {local: 0}"})
    assert verdict(hub.pull_request(hub.propose({}))) == "fail"


def test_each_job_of_a_matrix_finds_its_own(hub):
    hub.commit("main")
    old, new = {"cuda": "12.8", "os": {"name": 'a"/<b>', "arm": False}}, {"cuda": "13.0", "os": "x"}
    for matrix, files in [(old, V1), (new, V2)]:
        job = hub.push(matrix=matrix)
        shutil.copy(files["libops.so"], job.workspace)
        assert "not saved" not in gate(job).log
    number = hub.propose(V2)
    reordered = {"os": {"arm": False, "name": 'a"/<b>'}, "cuda": "12.8"}
    job = hub.pull_request(number, matrix=reordered)
    job.matrix_index = "5"
    assert verdict(job) == "fail"
    assert verdict(hub.pull_request(number, matrix=new)) == "pass"
    assert compared_with(hub.pull_request(number, matrix=old | {"cuda": "12.9"})) is None


def test_two_uses_have_a_snapshot_each(hub):
    hub.commit("main", {"other/libops.so": V2["libops.so"]})
    push = hub.push()
    gate(push)
    gate(push, paths="other")
    job = hub.pull_request(hub.propose(V2))
    assert [verdict(job), verdict(job, paths="other")] == ["fail", "pass"]


def test_two_calls_of_one_workflow_need_keys(hub):
    hub.commit("main")
    logs = [gate(hub.push(run=1)).log for _ in range(2)]
    assert ["its own `key`" in log for log in logs] == [False, True]
    assert all("not saved" not in gate(hub.push(run=2), key=key).log for key in ("a/b", "a:b"))
    other = hub.pull_request(hub.propose(V2), GITHUB_JOB="other", GITHUB_WORKFLOW_REF="o/o/pr.yml@refs/x")
    assert verdict(other, key="a/b") == "fail"


@pytest.mark.parametrize(
    ("faults", "expected", "said"),
    [
        ([(403, {})], "error", "actions: read"),
        ([(429, {"retry-after": 1})], "fail", "gains_stack"),
        ([(403, {"retry-after": 1})], "fail", "gains_stack"),
        ([(429, {"retry-after": 3600})], "error", "status 429"),
        ([(502, {})], "fail", "gains_stack"),
        ([(502, {})] * 3, "error", "status 502"),
    ],
)
def test_a_fault_of_the_api_is_no_pass(hub, faults, expected, said):
    hub.faults += [("/actions/artifacts", *fault) for fault in faults]
    result = gate(hub.pull_request(hub.propose(V2)), comment="false")
    assert (result.outputs["verdict"], result.status) == (expected, 2 if expected == "error" else 1)
    assert said in result.log


def test_a_failed_download_is_an_error_and_a_failed_upload_a_warning(hub):
    hub.commit("main")
    hub.refuses_uploads = True
    result = gate(hub.push())
    assert result.status == 0
    assert "::warning title=cudagate::The snapshot was not saved" in result.log
    hub.refuses_downloads = True
    assert verdict(hub.push()) == "error"


def test_a_run_that_could_not_judge_saves_nothing(hub):
    hub.commit("main")
    job = hub.push()
    (job.workspace / "libops.so").write_bytes(V1["libops.so"].read_bytes()[:5000])
    result = gate(job)
    assert (result.status, result.outputs["snapshot-file"], len(hub.artifacts)) == (2, "", 1)


def test_an_enterprise_server_judges_all_but_growth(hub):
    hub.commit("main", V2)
    server = {"GITHUB_SERVER_URL": "https://code.example.invalid"}
    assert compared_with(hub.push(**server)) is None
    assert verdict(hub.push(**server), archs="100") == "fail"
    assert len(hub.artifacts) == 1


def test_the_label_is_read_live_and_leaves_the_regression_in_sight(hub):
    number = hub.propose(V2)
    started_before = hub.pull_request(number)
    hub.label(number)
    result = gate(started_before, deny_warnings="true")
    assert result.status == 0
    assert "resource-growth" in {finding["rule"] for finding in report(result)["accepted"]}
    for text in (result.summary, hub.comments[0]["body"]):
        assert "<b>accepted</b>" in text
        assert "gains_stack" in text
    started_before = hub.pull_request(number)
    hub.pulls[number]["labels"] = []
    assert verdict(started_before) == "fail"


def test_the_label_holds_in_a_queue_and_after_the_merge(hub):
    accepted, behind = hub.propose(V2), hub.propose({"README": "words"})
    main = hub.git("rev-parse", "main")
    assert verdict(hub.queue(accepted, main)) == "fail"
    hub.label(accepted)
    ahead = hub.queue(accepted, main)
    assert verdict(ahead) == "pass"
    result = gate(hub.queue(behind, ahead.variables["GITHUB_SHA"]), deny_warnings="true")
    assert result.status == 0
    assert "warning[resource-growth]" in result.log
    hub.merge(accepted)
    assert verdict(hub.push()) == "pass"


def test_the_label_accepts_a_new_name_and_no_missing_gpu(hub):
    renamed = hub.propose({"libops.so": None, "libother.so": FIXTURES / "coverage/complete.so"})
    result = gate(hub.pull_request(renamed), paths="*.so", comment="false")
    assert result.status == 2
    assert "cudagate-accept" in result.log
    hub.label(renamed)
    assert verdict(hub.pull_request(renamed), paths="*.so") == "pass"
    dropped = hub.propose(WITHOUT_T4)
    assert verdict(hub.pull_request(dropped)) == "fail"
    hub.label(dropped)
    assert verdict(hub.pull_request(dropped)) == "pass"
    assert verdict(hub.pull_request(dropped), gpus="T4") == "fail"


def place_of_growth(hub, number):
    findings = report(gate(hub.pull_request(number), comment="false"))["findings"]
    [at] = [it["location"] for it in findings if "gains_stack" in it["message"]]
    return at["path"], at["line"]


def line_of(text, source=SOURCE):
    return source[: source.index(text)].count("\n") + 1


CHANGED = "use_stack<256>(data, pick);"
BEFORE = SOURCE.replace(CHANGED, "use_nothing(data);")


def test_a_finding_lands_on_the_merges_line_of_a_renamed_file(hub):
    advance(hub, {"ops.cu": BEFORE})
    name = 'k and "é".cu'
    number = hub.propose(V2 | {"ops.cu": None, name: SOURCE})
    advance(hub, {"ops.cu": "\n" * 7 + BEFORE})
    assert place_of_growth(hub, number) == (name, line_of(CHANGED) + 7)


def test_a_deletion_is_shown_on_the_line_after_it(hub):
    advance(hub, {"ops.cu": SOURCE.replace(CHANGED, f"if (false)\n  {CHANGED}")})
    assert place_of_growth(hub, hub.propose(V2 | {"ops.cu": SOURCE})) == ("ops.cu", line_of(CHANGED))


@pytest.mark.parametrize(
    "edit",
    [
        lambda files: [{key: value for key, value in it.items() if key != "patch"} for it in files],
        lambda files: files[:1] * 300 + files,
    ],
    ids=["no patch", "300 files"],
)
def test_without_its_lines_a_change_is_still_judged_in_full(hub, edit):
    policy = f"artifacts: libops.so\nlint: true\n{GROWTH}"
    advance(hub, {"ops.cu": BEFORE, "cudagate.yml": policy})
    racy = "__global__ void racy(float *p) { if (threadIdx.x < 16) __syncthreads(); }\n"
    number = hub.propose(V2 | {"ops.cu": SOURCE + racy})
    hub.edit_files = edit
    assert place_of_growth(hub, number) == ("ops.cu", line_of("gains_stack"))
    findings = report(gate(hub.pull_request(number), comment="false"))["findings"]
    assert line_of("racy", SOURCE + racy) in [it["location"]["line"] for it in findings]
