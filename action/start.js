// Runs one of the scripts that use the network, in a Node of its own. Node honours a proxy only if
// told to at its start, and then exits at once if the proxy's address has no scheme.
"use strict";

const { spawnSync } = require("node:child_process");
const { join } = require("node:path");

module.exports = (script) => {
  const env = { ...process.env, NODE_USE_ENV_PROXY: "1" };
  for (const [name, value] of Object.entries(env)) {
    if (/^https?_proxy$/i.test(name) && value && !value.includes("://")) env[name] = `http://${value}`;
  }
  process.exitCode = spawnSync(process.execPath, [join(__dirname, script)], { env, stdio: "inherit" }).status ?? 1;
};
