"""The one comment on a pull request."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from hub import BOT, FORK, V1, V2, gate
from runner import FIXTURES, NODE, ROOT

MARKER = "<!-- cudagate -->"


def sections(comment):
    return re.findall(r"^<!-- cudagate section .*label=(\S+) -->$", comment["body"], re.MULTILINE)


def post(job, text, key):
    """Runs the script alone, on a report of the test's own."""
    (job.temp / "report").write_text(text)
    given = {"REPORT": job.temp / "report", "KEY": key, "USE": "1", "VERDICT": "fail", "ABOUT": "", "TOKEN": "a token"}
    return subprocess.check_output([NODE, ROOT / "action/comment.js"], env=job.variables | given, text=True)


def test_it_appears_with_a_change_and_is_kept_up_to_date(hub):
    hub.commit("main", {"ops.cu": FIXTURES / "../src/ops.cu"})
    number = hub.propose({"README": "words"})
    branch = hub.pulls[number]["head"]["ref"]
    gate(hub.pull_request(number))
    assert hub.comments == []

    hub.commit(branch, V2)
    job = hub.pull_request(number)
    result = gate(job)
    [comment] = hub.comments
    link = f"https://github.com/owner/ops/blob/{job.variables['GITHUB_SHA']}/ops.cu#L8"
    for text in ["cudagate: failed", "#### Worse", link, "gains_stack"]:
        assert text in comment["body"]
        assert text in result.summary

    hub.commit(branch, V1)
    gate(hub.pull_request(number))
    assert hub.comments == [comment]
    assert "No change is left" in comment["body"]
    assert "gains_stack" not in comment["body"]


def test_a_committed_baseline_gets_one_only_if_asked(hub):
    number = hub.propose(V2 | {"old/libops.so": V1["libops.so"]})
    assert gate(hub.pull_request(number), baseline="old").status == 1
    assert hub.comments == []
    gate(hub.pull_request(number), baseline="old", comment="true")
    assert "gains_stack" in hub.comments[0]["body"]


def test_jobs_that_finish_together_share_it(hub):
    number = hub.propose(V2)
    for names in ("abcd", "efgh"):
        jobs = [hub.pull_request(number) for _ in names]
        with ThreadPoolExecutor(len(jobs)) as pool:
            assert list(pool.map(post, jobs, names, names)) == [""] * len(jobs)
    [comment] = hub.comments
    assert sorted(sections(comment)) == list("abcdefgh")


def test_the_oldest_comment_wins_and_a_lost_write_is_made_again(hub):
    number = hub.propose(V2)
    post(hub.pull_request(number), "first", "a")
    rival = hub.comments.pop()
    stale = rival["body"]
    hub.races.append(("POST .*/comments", lambda: hub.comments.append(rival)))
    # The rival writes again, from what it had read before.
    hub.races.append(("DELETE", lambda: rival.update(body=stale)))
    post(hub.pull_request(number), "second", "b")
    assert hub.comments == [rival]
    assert sorted(sections(rival)) == ["a", "b"]


def test_a_strangers_marker_is_left_alone_and_ours_is_found_on_any_page(hub):
    for _ in range(120):
        hub.add_comment(f"{MARKER}\nmine", login="stranger")
    hub.add_comment("Another tool's, which quotes " + MARKER)
    number = hub.propose(V2)
    for text in ("first", "second"):
        post(hub.pull_request(number), text, "a")
    assert len(hub.comments) == 122
    assert ["second" in it["body"] for it in hub.comments] == [False] * 121 + [True]
    assert hub.comments[-1]["user"]["login"] == BOT


def test_an_older_head_neither_writes_nor_stays(hub):
    number = hub.propose(V2)
    post(hub.pull_request(number), "old head", "a")
    slow = hub.pull_request(number)
    hub.commit(hub.pulls[number]["head"]["ref"])
    post(hub.pull_request(number), "new head", "b")
    post(slow, "old head", "b")
    [comment] = hub.comments
    assert sections(comment) == ["b"]
    assert "old head" not in comment["body"]


def test_long_reports_are_cut_with_their_folds_closed(hub):
    number = hub.propose(V2)
    report = "<details><summary>more</summary>\n" + "<details><summary>one</summary>x</details>\n" * 2000 + "</details>"
    for key in "abc":
        assert post(hub.pull_request(number), report, key) == ""
    [comment] = hub.comments
    assert len(sections(comment)) == 3
    assert comment["body"].count("<details>") == comment["body"].count("</details>")


def test_names_stay_text(hub):
    name = "<!-- cudagate end --> @someone #1"
    number = hub.propose(V2 | {"dist/libops.so": V2["libops.so"], f"dist/{name}.so": V2["libops.so"]})
    for key in (name, "other"):
        gate(hub.push(), key=key)
        gate(hub.pull_request(number), paths="dist", key=key, archs="100")
    [comment] = hub.comments
    assert len(sections(comment)) == 2
    outside_code = re.sub(r"<code>.*?</code>|`.*?`", "", comment["body"])
    assert "@someone" in comment["body"]
    assert "@someone" not in outside_code
    assert outside_code.count("<!-- cudagate end -->") == 2


def test_it_never_decides_the_verdict(hub):
    hub.is_read_only = True
    number = hub.propose(V2)
    hub.label(number)
    result = gate(hub.pull_request(number))
    assert result.status == 0
    assert "pull-requests: write" in result.log
    result = gate(hub.pull_request(hub.propose(V2, origin=FORK)))
    assert (result.status, "::warning title" in result.log) == (1, False)
    assert "gains_stack" in result.summary
