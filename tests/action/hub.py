"""A stand-in for as much of GitHub as `baseline: auto` and the comment use, on loopback.

Its history is a real git repository. Its answers follow GitHub's description of its REST API.
"""

import itertools
import json
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from runner import CUDAGATE, FIXTURES, Job

OURS, FORK = 1, 2
BOT = "github-actions[bot]"
NOTHING = "0" * 40

# A commit holds its own build.
V1, V2, WITHOUT_T4 = (
    {"libops.so": FIXTURES / "releases" / name / "libops.so"} for name in ("v1", "v2", "v1-without-sm75")
)


class Hub:
    def __init__(self, home):
        self.home, self.repository = home, home / "origin"
        self.repository.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.ids = itertools.count(100)
        self.artifacts, self.runs, self.pulls, self.comments, self.requests = [], {}, {}, [], []
        # Each is a pattern of a request, a status and headers. It is used once.
        self.faults = []
        # Each is a pattern of a request, and what happens once just before that is answered.
        self.races = []
        self.refuses_uploads = self.refuses_downloads = self.is_read_only = False
        self.edit_files = lambda files: files
        self.lock = threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def git(self, *arguments, check=True):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(["git", *who, *arguments], cwd=self.repository, capture_output=True, text=True, check=check)
        return done.stdout.rstrip("\n")

    def commit(self, branch, files=(), start=None):
        """`files` maps a path to its text, to a file to copy, or to None to delete it."""
        if start:
            self.git("checkout", "-q", "-B", branch, start)
        elif self.git("branch", "--list", branch):
            self.git("checkout", "-q", branch)
        for name, content in dict(files).items():
            path = self.repository / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.read_bytes() if isinstance(content, Path) else content.encode())
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"change {next(self.ids)}")
        return self.git("rev-parse", "HEAD")

    def merged(self, base, head):
        self.git("checkout", "-q", "--detach", base)
        self.git("merge", "-q", "--no-ff", "-m", f"merge {next(self.ids)}", head)
        return self.git("rev-parse", "HEAD")

    def open(self, branch, base="main", origin=OURS):
        number = len(self.pulls) + 1
        self.pulls[number] = {
            "number": number,
            "labels": [],
            "merged_at": None,
            "head": {"ref": branch, "repo": {"id": origin}},
            "base": {"ref": base, "sha": self.git("rev-parse", base), "repo": {"id": OURS}},
        }
        return number

    def propose(self, files, base="main", **options):
        branch = f"topic-{next(self.ids)}"
        self.commit(branch, files, start=base)
        return self.open(branch, base, **options)

    def label(self, number):
        self.pulls[number]["labels"] = [{"name": "bug"}, {"name": "cudagate-accept"}]

    def merge(self, number):
        pull = self.pulls[number]
        commit = self.merged(pull["base"]["ref"], pull["head"]["ref"])
        self.git("branch", "-f", pull["base"]["ref"], commit)
        pull |= {"merged_at": "2026-01-01T00:00:00Z", "merge_commit_sha": commit}

    def pull(self, number):
        pull = self.pulls[number]
        return pull | {"head": pull["head"] | {"sha": self.git("rev-parse", pull["head"]["ref"])}}

    def push(self, branch="main", before=None, kind="heads", **options):
        commit = self.git("rev-parse", branch)
        before = before or self.git("rev-parse", "-q", "--verify", f"{commit}^", check=False) or NOTHING
        return self.job("push", {"before": before}, f"refs/{kind}/{branch}", commit, branch, **options)

    def pull_request(self, number, **options):
        pull = self.pull(number)
        merge = self.merged(pull["base"]["ref"], pull["head"]["sha"])
        event, ref = {"pull_request": pull}, f"refs/pull/{number}/merge"
        return self.job("pull_request", event, ref, merge, pull["head"]["ref"], **options)

    def queue(self, number, base):
        commit = self.merged(base, self.pulls[number]["head"]["ref"])
        branch = f"gh-readonly-queue/main/pr-{number}-{base}"
        group = {"base_sha": base, "base_ref": "refs/heads/main", "head_ref": f"refs/heads/{branch}"}
        return self.job("merge_group", {"merge_group": group}, group["head_ref"], commit, branch)

    def job(self, name, event, ref, commit, branch, checkout=None, run=None, matrix=None, **variables):
        run = run or next(self.ids)
        self.runs[run] = {"id": run, "event": name, "head_sha": commit, "head_branch": branch, "head_repository_id": OURS}
        home = Path(tempfile.mkdtemp(dir=self.home))
        (home / "event.json").write_text(json.dumps(event | {"repository": {"default_branch": "main"}}))
        address = f"http://127.0.0.1:{self.server.server_port}"
        given = {
            "GITHUB_API_URL": address,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(home / "event.json"),
            "GITHUB_GRAPHQL_URL": f"{address}/graphql",
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": "owner/ops",
            "GITHUB_REPOSITORY_ID": str(OURS),
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_RUN_ID": str(run),
            "GITHUB_SERVER_URL": "https://github.com",
            "GITHUB_SHA": commit,
            "GITHUB_WORKFLOW_REF": f"owner/ops/.github/workflows/wheels.yml@{ref}",
        }
        job = Job(home, **(given | variables))
        job.hub, job.matrix = self, matrix
        shutil.copytree(self.repository, job.workspace, dirs_exist_ok=True)
        self.git("-C", job.workspace, "checkout", "-q", "--detach", checkout or commit)
        return job

    def upload(self, run, given):
        run = {key: value for key, value in self.runs[int(run)].items() if key != "event"}
        is_repeat = any((it["name"], it["workflow_run"]) == (given["name"], run) for it in self.artifacts)
        if is_repeat or self.refuses_uploads or re.search(r'[":<>|*?\\/\r\n]', given["name"]):
            return 1
        path = Path(given["path"])
        artifact = {"id": next(self.ids), "name": given["name"], "expired": False, "workflow_run": run}
        self.artifacts.append(artifact | {"files": {path.name: path.read_text()}})
        return 0

    def download(self, given):
        [artifact] = [it for it in self.artifacts if str(it["id"]) == given["artifact-ids"]]
        assert str(artifact["workflow_run"]["id"]) == given["run-id"]
        assert given["github-token"]
        if self.refuses_downloads:
            return 1
        Path(given["path"]).mkdir()
        for name, text in artifact["files"].items():
            Path(given["path"], name).write_text(text)
        return 0

    def add_comment(self, body, login=BOT):
        self.comments.append({"id": next(self.ids), "body": body, "user": {"login": login}})
        return self.comments[-1]

    def _commits(self, *arguments):
        lines = self.git("rev-list", "--parents", *arguments, "--", check=False).splitlines()
        return [{"sha": sha, "parents": [{"sha": it} for it in parents]} for sha, *parents in map(str.split, lines)]

    def _compare(self, start, end):
        base = self.git("merge-base", start, end, check=False)
        if not base:
            return None
        files = []
        words = iter(self.git("diff", "-M", "-z", "--name-status", base, end).split("\0")[:-1])
        for letter in words:
            names = [next(words) for _ in range(2 if letter[0] == "R" else 1)]
            patch = "".join(self.git("diff", "-M", base, end, "--", *names).partition("\n@@")[1:])[1:]
            status = {"A": "added", "D": "removed", "M": "modified", "R": "renamed"}[letter[0]]
            changes = len(re.findall(r"^[+-]", patch, re.MULTILINE))
            files.append({"filename": names[-1], "status": status, "changes": changes} | ({"patch": patch} if patch else {}))
        return {"merge_base_commit": {"sha": base}, "files": self.edit_files(files)[:300]}

    def _answer(self, method, path, query, body):
        def page(items):
            size, number = int(query.get("per_page", 30)), int(query.get("page", 1))
            return items[(number - 1) * size : number * size]

        match method, unquote(path).removeprefix("/repos/owner/ops").split("/")[1:]:
            case "POST", ["graphql"]:
                return {"data": {"viewer": {"login": BOT}}}
            case "GET", ["git", "commits", sha]:
                return next(iter(self._commits("-1", sha)), None)
            case "GET", ["commits"]:
                return page(self._commits(query["sha"]))
            case "GET", ["commits", sha, "pulls"]:
                return [pull for pull in self.pulls.values() if pull.get("merge_commit_sha") == sha]
            case "GET", ["compare", span]:
                return self._compare(*span.split("..."))
            case "GET", ["pulls", number]:
                return self.pull(int(number))
            case "GET", ["actions", "artifacts"]:
                return {"artifacts": page([it for it in self.artifacts if it["name"] == query["name"]])}
            case "GET", ["actions", "runs", run]:
                return self.runs.get(int(run))
            case "GET", ["issues", _, "comments"]:
                return page(self.comments)
            case _, ["issues", *_] if self.is_read_only:
                return 403
            case _, ["issues", *_] if body and len(body["body"]) > 65536:
                return 422
            case "POST", ["issues", _, "comments"]:
                return self.add_comment(body["body"])
            case (("PATCH" | "DELETE"), ["issues", "comments", number]):
                for comment in [it for it in self.comments if it["id"] == int(number)]:
                    if body:
                        comment.update(body)
                    else:
                        self.comments.remove(comment)
                    return comment
                return None
        raise NotImplementedError(f"{method} {path}")

    def respond(self, method, target, body):
        request = f"{method} {target}"
        self.requests.append(request)
        for race in [it for it in self.races if re.search(it[0], request)][:1]:
            self.races.remove(race)
            race[1]()
        for fault in [it for it in self.faults if re.search(it[0], request)][:1]:
            self.faults.remove(fault)
            return fault[1], fault[2], {}
        url = urlsplit(target)
        answer = self._answer(method, url.path, dict(parse_qsl(url.query)), body)
        return (404, {}, {}) if answer is None else (answer, {}, {}) if isinstance(answer, int) else (200, {}, answer)

    def _handler(self):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                assert self.headers["authorization"] == "Bearer a token"
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                with hub.lock:
                    status, headers, answer = hub.respond(self.command, self.path, body and json.loads(body))
                    text = json.dumps(answer).encode()
                self.send_response(status)
                for name, value in (headers | {"content-length": len(text)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(text)

            do_GET = do_POST = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        return Handler


def gate(job, **inputs):
    return job.use(**({"binary": CUDAGATE, "baseline": "auto", "upload_sarif": "false"} | inputs))
