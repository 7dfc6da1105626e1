// For `baseline: auto`: finds the base commit, its snapshot, the changed lines and the label.
"use strict";

const { spawnSync } = require("node:child_process");
const { writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { api, apiIfKnown, list, pages } = require("./http.js");
const { identity, readEvent, say, setOutput } = require("./runner.js");

const { env } = process;

const LABEL = "cudagate-accept";
const MOST_PAGES = 5;
// A comparison lists no more files than this.
const MOST_FILES = 300;

const branchOf = (ref) => ref.replace(/^refs\/heads\//, "");
const isBranchPush = () => env.GITHUB_EVENT_NAME === "push" && env.GITHUB_REF.startsWith("refs/heads/");

// The commit that is checked out, if GitHub knows it, and else the one that started the run.
async function builtCommit() {
  const git = spawnSync("git", ["-c", "safe.directory=*", "rev-parse", "HEAD"], { cwd: env.WORKING_DIRECTORY || "." });
  const head = git.status === 0 && (await apiIfKnown(`git/commits/${git.stdout.toString().trim()}`));
  return head || api(`git/commits/${env.GITHUB_SHA}`);
}

// Where the change starts, the likeliest first.
async function starts(event, built) {
  if (event.pull_request) {
    // The event's `base.sha` can be hours older than what was merged.
    const isHead = built.sha === event.pull_request.head.sha;
    const merge = isHead ? await apiIfKnown(`git/commits/${env.GITHUB_SHA}`) : built;
    const isMerge = merge?.parents.length === 2 && merge.sha !== event.pull_request.head.sha;
    return [isMerge ? merge.parents[0].sha : event.pull_request.base.sha];
  }
  if (event.merge_group) return [event.merge_group.base_sha];
  if (!isBranchPush()) return [];
  const isNew = /^0+$/.test(event.before);
  const isDefault = branchOf(env.GITHUB_REF) === event.repository.default_branch;
  const first = !isNew ? [event.before] : isDefault ? [] : [event.repository.default_branch];
  return [...first, ...built.parents.slice(0, 1).map((parent) => parent.sha)];
}

// A tag or a scheduled run changes nothing, so its base is the commit itself.
async function baseAndFiles(event, built) {
  const candidates = await starts(event, built);
  for (const start of candidates) {
    const comparison = await apiIfKnown(`compare/${encodeURIComponent(start)}...${built.sha}?per_page=1`);
    if (comparison) return { base: comparison.merge_base_commit.sha, files: comparison.files };
  }
  return { base: candidates.at(-1) ?? built.sha };
}

function unifiedDiff(files) {
  const octal = (text) => [...Buffer.from(text)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  let diff = "";
  for (const { filename, status, changes, patch } of files) {
    if (status === "removed" || (status === "renamed" && changes === 0)) continue;
    const name = `"b/${filename.replace(/[^\w./-]+/g, octal)}"`;
    // A large file has no patch, and then all of it counts as touched.
    diff += patch ? `--- a\n+++ ${name}\n${patch}\n` : `Binary files a and ${name} differ\n`;
  }
  return diff;
}

async function* firstParents(base) {
  yield base;
  const parents = new Map();
  let commit = base;
  for await (const page of pages(`commits?sha=${base}`, MOST_PAGES)) {
    for (const { sha, parents: all } of page) parents.set(sha, all[0]?.sha);
    while (parents.get(commit)) yield (commit = parents.get(commit));
  }
}

// Anyone can run a workflow from a fork, with a branch named `main` at our commit. So only a push to
// one of `branches` in this repository counts.
async function findSnapshot(name, base, branches) {
  const all = await list(`actions/artifacts?name=${name}`, MOST_PAGES, "artifacts");
  const isOurs = (run) => String(run?.head_repository_id) === env.GITHUB_REPOSITORY_ID && branches.includes(run.head_branch);
  const artifacts = all.filter((it) => it.name === name && !it.expired && isOurs(it.workflow_run)).sort((a, b) => b.id - a.id);
  if (artifacts.length === 0) return null;
  let distance = 0;
  for await (const commit of firstParents(base)) {
    for (const { id, workflow_run: run } of artifacts.filter((it) => it.workflow_run.head_sha === commit)) {
      if ((await apiIfKnown(`actions/runs/${run.id}`))?.event === "push") return { id, run: run.id, commit, distance };
    }
    distance++;
  }
  return null;
}

// Read now, since a re-run has the labels of its first attempt in its event.
async function isAccepted(event, built) {
  const number = event.pull_request?.number ?? event.merge_group?.head_ref.match(/\/pr-(\d+)-\w+$/)?.[1];
  const merged = async () => (await api(`commits/${built.sha}/pulls`)).filter((pull) => pull.merged_at);
  const pulls = number ? [await api(`pulls/${number}`)] : await merged();
  return pulls.some((pull) => pull.labels.some((label) => label.name.toLowerCase() === LABEL));
}

async function main() {
  const event = readEvent();
  const name = `cudagate-${identity().key}`;
  const built = await builtCommit();
  const { base, files } = await baseAndFiles(event, built);
  setOutput("name", name);
  setOutput("built", built.sha);
  if (files && files.length < MOST_FILES) {
    writeFileSync(join(env.REPORTS, "changes.diff"), unifiedDiff(files));
  }
  const without = (reason) => {
    const about = `${reason}, so nothing is compared.`;
    say("warning", about);
    setOutput("about", about);
  };
  if (!/^github\.com$|\.ghe\.com$/.test(new URL(env.GITHUB_SERVER_URL).hostname)) {
    return without("GitHub Enterprise Server cannot store the snapshots of `baseline: auto`");
  }
  setOutput("saves", isBranchPush());

  const branch = branchOf(event.pull_request?.base.ref ?? event.merge_group?.base_ref ?? env.GITHUB_REF);
  const found = await findSnapshot(name, base, [branch, event.repository?.default_branch]);
  if (!found) return without(`No push has saved a snapshot of this job at ${base.slice(0, 7)} or before it`);
  setOutput("artifact", found.id);
  setOutput("run", found.run);
  const behind = `, ${found.distance} commit${found.distance === 1 ? "" : "s"} before the base, so a change may be an earlier commit's`;
  setOutput("about", `Compared with ${found.commit.slice(0, 7)}${found.distance ? behind : ""}.`);
  if (await isAccepted(event, built)) {
    setOutput("flag", "--accept-changes");
  } else if (event.merge_group && found.commit !== event.merge_group.base_sha) {
    // An entry ahead in the queue may have been accepted.
    setOutput("flag", "--warn-changes");
  }
}

// The step that checks reports it, with the verdict `error`.
main().catch((error) => {
  const cure = error.status === 403 ? "The job needs `actions: read`, `contents: read` and `pull-requests: read`." : "Run the job again.";
  setOutput("failure", `Could not look for the baseline: ${error.message}. ${cure}`);
});
