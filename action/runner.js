// What the scripts are told by the runner, and what they tell it.
"use strict";

const { createHash } = require("node:crypto");
const { appendFileSync, readFileSync } = require("node:fs");

const { env } = process;

function setOutput(name, value) {
  appendFileSync(env.GITHUB_OUTPUT, `${name}=${String(value).replace(/[\r\n]/g, " ")}\n`);
}

function say(level, text) {
  console.log(`::${level} title=cudagate::${text.replaceAll("%", "%25").replace(/[\r\n]/g, " ")}`);
}

function readEvent() {
  return JSON.parse(readFileSync(env.GITHUB_EVENT_PATH, "utf8"));
}

// The values of a matrix, whatever order its keys were written in.
function matrixValues(value) {
  if (value === null || typeof value !== "object") return value === null ? [] : [String(value)];
  return Object.keys(value).sort().flatMap((key) => matrixValues(value[key]));
}

// Which use of the Action this is. `key` is the same in a push and in a pull request.
function identity() {
  const values = matrixValues(JSON.parse(env.MATRIX || "null"));
  const workflow = env.GITHUB_WORKFLOW_REF.replace(/@refs\/.*/s, "").split("/").pop();
  const parts = env.KEY ? [env.KEY] : [workflow, env.GITHUB_JOB, values, env.USE];
  const details = env.USE === "1" ? values : [...values, `use ${env.USE}`];
  return {
    key: createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 24),
    label: env.KEY || env.GITHUB_JOB + (details.length ? ` (${details.join(", ")})` : ""),
  };
}

module.exports = { identity, readEvent, say, setOutput };
