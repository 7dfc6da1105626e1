"""Runs the steps of action.yml as GitHub's runner documents that it does.

Shell and JavaScript steps are real. The cache is a folder, and an upload is a list entry. Anything in action.yml
that this does not know is an error, so that nothing is skipped in silence.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import yaml

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/bin"
CUDAGATE = Path(os.environ.get("CUDAGATE", ROOT / "target/debug/cudagate"))
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]
NODE = shutil.which("node")

# As much of actions/github-script as the Action uses.
GITHUB_SCRIPT = """
const core = {
  setOutput: (name, value) => require("fs").appendFileSync(process.env.GITHUB_OUTPUT, `${name}=${value}\\n`),
};
new (async () => {}).constructor("require", "core", process.argv[1])(require, core);
"""


def look_up(name, context):
    root, *keys = name.split(".")
    if name == "toJSON(matrix)":
        return json.dumps(context["matrix"], indent=2)
    value = context[root]
    for key in keys[:-1]:
        value = value[key]
    return value.get(keys[-1], "") if root == "steps" else value[keys[-1]]


def expand(template, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda m: look_up(m[1], context), str(template))


def holds(term, context):
    name, operator, text = re.fullmatch(r"(\S+) (==|!=) '(.*)'", term).groups()
    return (look_up(name, context).lower() == text) == (operator == "==")


def terms_of(condition):
    return set(condition.removeprefix("${{ ").removesuffix(" }}").split(" && ")) - {""}


def should_run(step, context, failed):
    terms = terms_of(step.get("if", ""))
    if failed and "!cancelled()" not in terms:
        return False
    return all(holds(term, context) for term in terms - {"!cancelled()"})


def may_fail(step, context):
    if step.get("continue-on-error") is True:
        return True
    terms = terms_of(step.get("continue-on-error", ""))
    return bool(terms) and all(holds(term, context) for term in terms)


@dataclass
class Result:
    status: int = 0
    log: str = ""
    summary: str = ""
    steps: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    uploads: list = field(default_factory=list)
    hashed: list = field(default_factory=list)


class Job:
    """One job on a runner whose files lie under `home`. A later job finds only the cache."""

    def __init__(self, home, action_path=ROOT, **variables):
        self.workspace = home / "work space"
        self.temp = home / "runner temp"
        self.cache = home / "cache"
        shutil.rmtree(self.temp, ignore_errors=True)
        for folder in (self.workspace, self.temp, self.cache):
            folder.mkdir(exist_ok=True)
        self.github = {"event": {"repository": {"private": "false"}}, "token": "a token"}
        # The stand-in that stores artifacts.
        self.hub = None
        self.matrix = None
        self.accepts_uploads = True
        self.matrix_index = "0"
        self.variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GITHUB_", "RUNNER_", "INPUT_"))
        } | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(action_path),
            "GITHUB_ACTOR": "someone",
            "GITHUB_EVENT_NAME": "push",
            "GITHUB_JOB": "gate",
            "GITHUB_REF": "refs/heads/main",
            "GITHUB_WORKFLOW": "Wheels",
            "GITHUB_WORKSPACE": str(self.workspace),
            "RUNNER_ARCH": "X64",
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(self.temp),
            "no_proxy": "127.0.0.1",
            **variables,
        }

    def add(self, fixture, name):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(FIXTURES / fixture, path)

    def use(self, **inputs):
        given = {name.replace("_", "-"): str(value) for name, value in inputs.items()}
        defaults = {k: expand(v.get("default", ""), {"github": self.github}) for k, v in ACTION["inputs"].items()}
        assert given.keys() <= defaults.keys()
        steps = ACTION["runs"]["steps"]
        context = {
            "inputs": defaults | given,
            "github": self.github,
            "matrix": self.matrix,
            "strategy": {"job-index": self.matrix_index},
            "steps": {step["id"]: {"outputs": {}} for step in steps if "id" in step},
        }
        result = Result()
        for step in steps:
            if not should_run(step, context, failed=result.status != 0):
                continue
            result.steps.append(step["name"])
            perform = self._run if "run" in step else self._uses
            status, outputs = perform(step, context, result)
            if not may_fail(step, context):
                result.status = result.status or status
            context["steps"][step.get("id")] = {
                "outcome": "failure" if status else "success",
                "outputs": outputs,
            }
        for name, output in ACTION["outputs"].items():
            result.outputs[name] = expand(output["value"], context)
        return result

    def _run(self, step, context, result):
        assert step["shell"] == "bash"
        assert "${{" not in step["run"], "values must reach the shell through env"
        return self._start([*BASH, step["run"]], step, context, result)

    def _start(self, command, step, context, result):
        files = Path(tempfile.mkdtemp(dir=self.temp))
        commands = {n: files / n for n in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for path in commands.values():
            path.touch()
        env = {name: expand(value, context) for name, value in step["env"].items()}
        process = subprocess.run(
            command,
            cwd=self.workspace,
            env=self.variables | commands | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        result.log += process.stdout
        result.summary += commands["GITHUB_STEP_SUMMARY"].read_text()
        lines = commands["GITHUB_OUTPUT"].read_text().splitlines()
        return process.returncode, dict(line.split("=", 1) for line in lines)

    def _uses(self, step, context, result):
        given = {name: expand(value, context) for name, value in step["with"].items()}
        match step["uses"].split("@")[0]:
            case "actions/cache/restore":
                if (self.cache / given["key"]).exists():
                    Path(given["path"]).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(self.cache / given["key"], given["path"])
                    return 0, {"cache-hit": "true"}
            case "actions/cache/save":
                shutil.copy(given["path"], self.cache / given["key"])
            case "actions/github-script":
                assert "${{" not in step["with"]["script"]
                command = [NODE, "-e", GITHUB_SCRIPT, given["script"]]
                return self._start(command, step, context, result)
            case "actions/upload-artifact":
                return self.hub.upload(self.variables["GITHUB_RUN_ID"], given), {}
            case "actions/download-artifact":
                return self.hub.download(given), {}
            case "github/codeql-action/upload-sarif":
                return self._upload(given, result), {}
            case unknown:
                raise NotImplementedError(unknown)
        return 0, {}

    def _upload(self, given, result):
        sarif = Path(given["sarif_file"]).read_text()
        runs = json.loads(sarif)["runs"]
        for found in (found for run in runs for found in run["results"]):
            uri = found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            if Path(given["checkout_path"], unquote(uri)).is_file():
                result.hashed.append(uri)
        invocations = [each for run in runs for each in run.get("invocations", [])]
        is_complete = all(each["executionSuccessful"] for each in invocations)
        if not (self.accepts_uploads and is_complete):
            return 1
        result.uploads.append((given["category"], sarif))
        return 0


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)
    return path
