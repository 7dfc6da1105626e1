// Downloads a release's binary. It is JavaScript because the runner brings Node into every
// container, and CUDA's images have no curl.
"use strict";

const { createHash } = require("node:crypto");
const { mkdirSync, renameSync, writeFileSync } = require("node:fs");
const { dirname } = require("node:path");
const { request } = require("./http.js");
const { say, setOutput } = require("./runner.js");

async function main({ URL: url, SHA256: expected, BINARY: binary }) {
  let bytes;
  try {
    bytes = await request(url);
  } catch (error) {
    return say("warning", `Could not download ${url} (${error.message}), so cudagate is built from source.`);
  }
  const actual = createHash("sha256").update(bytes).digest("hex");
  if (actual !== expected) {
    process.exitCode = 1;
    return say("error", `${url} has SHA-256 ${actual}, but this commit pins ${expected}. It was not run.`);
  }
  mkdirSync(dirname(binary), { recursive: true });
  writeFileSync(`${binary}.part`, bytes, { mode: 0o755 });
  renameSync(`${binary}.part`, binary);
  setOutput("installed", "true");
}

main(process.env);
