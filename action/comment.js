// Keeps one comment on a pull request, with a section for each use of the Action. It never fails the job.
"use strict";

const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { api, apiIfKnown, list, viewer } = require("./http.js");
const { identity, readEvent, say } = require("./runner.js");

const { env } = process;

// A name from an artifact never starts a line of a report, so it cannot pass for a marker.
const MARKER = "<!-- cudagate -->";
const SECTION = /^<!-- cudagate section (\S+) -->\n(.*?)\n<!-- cudagate end -->$/gms;

// GitHub's limit is 65,536.
const MOST_CHARACTERS = 60_000;
const MOST_PAGES = 30;
const ATTEMPTS = 6;
const OPEN_SECTIONS = 2;
const ORDER = ["error", "fail", "pass", "unchanged"];

const code = (text) => `<code>${text.slice(0, 100).replace(/[^\w .,()+=/-]/gu, (c) => `&#${c.codePointAt(0)};`)}</code>`;

function sectionsOf(comment) {
  const found = comment.body.replaceAll("\r\n", "\n").matchAll(SECTION);
  return [...found].map(([, facts, text]) => ({ ...Object.fromEntries(new URLSearchParams(facts)), text }));
}

// At the end of a line, with every fold closed.
function cut(text, most) {
  if (text.length <= most) return text;
  const kept = text.slice(0, Math.max(0, text.lastIndexOf("\n", most - 100)));
  const open = kept.match(/^<details>/gm)?.length ?? 0;
  const closed = kept.match(/<\/details>$/gm)?.length ?? 0;
  return `${kept}\n\n${"</details>\n".repeat(Math.max(0, open - closed))}\nThe job's summary has the rest.`;
}

function render(sections) {
  sections.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || a.key.localeCompare(b.key));
  const frame = ({ text, ...facts }, index) => {
    const marked = `<!-- cudagate section ${new URLSearchParams(facts)} -->\n${text}\n<!-- cudagate end -->\n`;
    if (index < OPEN_SECTIONS || facts.state === "unchanged") return marked;
    return `<details><summary>${code(facts.label)}: ${facts.state}</summary>\n\n${marked}\n</details>\n`;
  };
  const framing = sections.map((section, index) => frame({ ...section, text: "" }, index)).join("\n").length;
  const share = Math.floor((MOST_CHARACTERS - framing) / sections.length);
  return [MARKER, ...sections.map((section, index) => frame({ ...section, text: cut(section.text, share) }, index))].join("\n");
}

function ownSection(head) {
  const { key, label } = identity();
  const report = readFileSync(env.REPORT, "utf8").trim();
  const run = `${env.GITHUB_SERVER_URL}/${env.GITHUB_REPOSITORY}/actions/runs/${env.GITHUB_RUN_ID}`;
  const job = `<a href="${run}">${code(label)}</a>`;
  const verdict = env.VERDICT === "pass" ? "passed" : "failed, for a cause that this change did not bring";
  const text = report ? `${report}\n\n<sub>${job} at ${head.slice(0, 7)}. ${env.ABOUT}</sub>` : `cudagate: ${job} ${verdict}. No change is left to report. ${env.ABOUT}`;
  // `attempt` tells this write from an earlier one of the same job.
  const attempt = `${env.GITHUB_RUN_ID}.${env.GITHUB_RUN_ATTEMPT}`;
  return { key, head, attempt, state: report ? env.VERDICT : "unchanged", label: label.slice(0, 100), text: text.trim() };
}

// There is no conditional write, so jobs that finish together overwrite each other. Each looks again
// after a pause, and writes until its section has stayed.
async function main() {
  const pull = readEvent().pull_request;
  // A fork's token cannot write. Its author has the step summary.
  if (!pull || pull.head.repo?.id !== pull.base.repo.id) return;
  const own = ownSection(pull.head.sha);
  const author = await viewer();
  for (let attempt = 0; attempt <= ATTEMPTS; attempt++) {
    const all = await list(`issues/${pull.number}/comments`, MOST_PAGES);
    const ours = all.filter((it) => it.user?.login === author && it.body.startsWith(MARKER));
    const [oldest, ...younger] = ours;
    if (!oldest && own.state === "unchanged") return;
    const isOwn = (section) => section.key === own.key && section.attempt === own.attempt && section.head === own.head;
    if (attempt > 0 && oldest && younger.length === 0 && sectionsOf(oldest).some(isOwn)) return;
    if (attempt === ATTEMPTS) throw new Error("other jobs kept writing over it");
    if ((await api(`pulls/${pull.number}`)).head.sha !== own.head) return;

    const current = ours.flatMap(sectionsOf).filter((section) => section.head === own.head);
    const body = render([...new Map([...current, own].map((section) => [section.key, section])).values()]);
    await (oldest ? api(`issues/comments/${oldest.id}`, "PATCH", { body }) : api(`issues/${pull.number}/comments`, "POST", { body }));
    for (const { id } of younger) await apiIfKnown(`issues/comments/${id}`, "DELETE");
    await sleep(1000 * (1 + Math.random() * (1 + attempt)));
  }
}

main().catch((error) => {
  const cure = error.status === 403 ? " Give the job `pull-requests: write`, or set `comment: false`." : "";
  say("warning", `Could not comment on the pull request: ${error.message}.${cure}`);
});
