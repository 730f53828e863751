// The daemon's status and events.
//
// Topics are the daemon's own, and: "status", "sampled" (the history grew), "connection", "reconnected",
// "answered" (on this page) and "stale" (names or tracks have changed, from wherever).

import { call } from "./api.js";
import { throttled } from "./timing.js";

export const HISTORY_S = 180;
export const SOURCE_TOPICS = ["source.progress", "source.done", "source.failed"];
export const VISIT_TOPICS = ["presence.started", "presence.ended", "visit.snapshot"];
const SAMPLE_MS = 2000;
const STALE_TOPICS = ["prediction.changed", "source.done", "reset"];
const TOPICS = new Set([...SOURCE_TOPICS, ...VISIT_TOPICS, ...STALE_TOPICS, "question.opened", "question.closed"]);

/** `problem` is the refusal that keeps the page from the daemon; `history` holds `{ timeS, status }`. */
export const live = { status: null, problem: null, history: [] };

const bus = new EventTarget();
const refreshStatus = throttled(readStatus, 250);
let stream = null;
let heardSeq = null;

export function on(topics, listener, signal) {
  for (const topic of [topics].flat()) bus.addEventListener(topic, (event) => listener(event.detail), { signal });
}

export function emit(topic, detail) {
  bus.dispatchEvent(new CustomEvent(topic, { detail }));
}

/** Calls `refresh` at once after the user's own answers, and now and then for changes from elsewhere. */
export function keepFresh(refresh, signal, topics = []) {
  const quietly = () => refresh().catch((error) => (error.code === "offline" ? null : Promise.reject(error)));
  on(["answered", "reconnected"], quietly, signal);
  on(["stale", ...topics], throttled(quietly, 1500, signal), signal);
}

/** Resolves with the first status, however long the daemon takes to answer. */
export function connect() {
  on("answered", refreshStatus);
  setInterval(sample, SAMPLE_MS);
  // A browser keeps six connections to a host, so hidden tabs give theirs up.
  document.addEventListener("visibilitychange", () => (document.hidden ? stream?.close() : refreshStatus()));
  refreshStatus();
  return new Promise((resolve) => on("status", resolve));
}

async function readStatus() {
  const [before, countsBefore] = [live.problem, counts()];
  try {
    live.status = await call("status");
    live.problem = null;
  } catch (error) {
    live.problem = error;
  }
  if (before?.code !== live.problem?.code) emit("connection");
  if (live.problem) return;
  if (!document.hidden && (!stream || stream.readyState === EventSource.CLOSED)) listen();
  emit("status", live.status);
  if (before) emit("reconnected");
  // Forgetting and removing leave no event behind.
  else if (counts() !== countsBefore) emit("stale");
}

function counts() {
  return JSON.stringify([live.status?.tracks, live.status?.people, live.status?.sources, live.status?.answers]);
}

function listen() {
  heardSeq ??= live.status.seq;
  stream = new EventSource(`api/events?after=${heardSeq}`);
  for (const topic of TOPICS) {
    stream.addEventListener(topic, (event) => {
      heardSeq = Number(event.lastEventId);
      emit(topic, JSON.parse(event.data));
      if (STALE_TOPICS.includes(topic)) emit("stale");
      refreshStatus();
    });
  }
}

async function sample() {
  if (document.hidden) return;
  await readStatus();
  if (live.problem) return;
  const timeS = Date.now() / 1000;
  live.history = [...live.history.filter((old) => old.timeS > timeS - HISTORY_S), { timeS, status: live.status }];
  emit("sampled");
}
