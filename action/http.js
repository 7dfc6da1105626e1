// Requests with retries, and GitHub's API.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");

const { env } = process;

const ATTEMPTS = 3;
const PATIENCE_MS = 120_000;
const LONGEST_WAIT_S = 60;
const PAGE = 100;

// Gives the body. An error has the `status` of the last answer, if there was one.
async function request(url, options = {}) {
  for (let attempt = 1; ; attempt++) {
    let [status, wait, cause] = [undefined, attempt, ""];
    try {
      const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
      if (response.ok) return Buffer.from(await response.arrayBuffer());
      [status, cause] = [response.status, `status ${response.status}`];
      const asked = Number(response.headers.get("retry-after"));
      wait = asked || (status >= 500 || status === 429 ? wait : Infinity);
    } catch (error) {
      cause = error.cause?.message ?? error.message;
    }
    if (attempt === ATTEMPTS || wait > LONGEST_WAIT_S) throw Object.assign(new Error(cause), { status });
    await sleep(1000 * wait);
  }
}

async function call(method, url, body) {
  const headers = {
    accept: "application/vnd.github+json",
    authorization: `Bearer ${env.TOKEN}`,
    "content-type": "application/json",
    "user-agent": "cudagate",
  };
  const bytes = await request(url, { method, headers, body: body && JSON.stringify(body) });
  return bytes.length ? JSON.parse(bytes) : null;
}

// `path` starts below the repository.
async function api(path, method = "GET", body = undefined) {
  try {
    return await call(method, `${env.GITHUB_API_URL}/repos/${env.GITHUB_REPOSITORY}/${path}`, body);
  } catch (error) {
    error.message = `${method} ${path.split("?")[0]} gave ${error.message}`;
    throw error;
  }
}

// Null if GitHub does not know what was asked for.
async function apiIfKnown(path, method = "GET") {
  try {
    return await api(path, method);
  } catch (error) {
    if (error.status === 404 || error.status === 422) return null;
    throw error;
  }
}

// `field` names the list, where the answer is an object around it.
async function* pages(path, most, field = undefined) {
  for (let page = 1; page <= most; page++) {
    const answer = await api(`${path}${path.includes("?") ? "&" : "?"}per_page=${PAGE}&page=${page}`);
    const items = field ? answer[field] : answer;
    yield items;
    if (items.length < PAGE) return;
  }
}

async function list(path, most, field = undefined) {
  const all = [];
  for await (const items of pages(path, most, field)) all.push(...items);
  return all;
}

// The login that the token acts as.
async function viewer() {
  return (await call("POST", env.GITHUB_GRAPHQL_URL, { query: "query { viewer { login } }" })).data.viewer.login;
}

module.exports = { api, apiIfKnown, list, pages, request, viewer };
