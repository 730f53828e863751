// What the daemon is doing, and what has gone wrong.

import { call } from "../core/api.js";
import { fill, h, mirror } from "../core/dom.js";
import { count, duration, joined, number, percent, sentence, size } from "../core/format.js";
import { keepFresh, live, on, SOURCE_TOPICS } from "../core/live.js";
import { heading } from "../parts/controls.js";
import { exportButton } from "../parts/exports.js";
import { pagedList } from "../parts/paged-list.js";
import { waitingFiles } from "../parts/shell.js";
import { sourceRow } from "../parts/source-row.js";
import { chart } from "./chart.js";

// Work is counted when a piece of a file is finished, so rates are taken over several samples.
const RATE_SAMPLES = 3;
const streamTotal = (key) => (status) => status.streams.reduce((sum, stream) => sum + stream[key], 0);

const CHARTS = [
  {
    title: "Indexing speed",
    rate: (status) => status.indexed_s,
    format: (value) => `${number(value)}× real time`,
    top: 1,
    remark: (status) => `${duration(status.indexed_s)} and ${size(status.indexed_bytes)} read since the start`,
  },
  {
    title: "Queue",
    level: waitingFiles,
    format: (value) => count(value, "file"),
    top: 1,
    remark: (status) => `${size(status.queued_bytes)} to read, ${count(status.jobs_in_flight, "job")} running`,
  },
  {
    title: "Streams",
    rate: streamTotal("frames"),
    format: (value) => `${count(Math.round(value), "frame")}/s`,
    top: 1,
    remark: (status) =>
      `${count(status.streams.length, "stream")}, ${count(streamTotal("dropped_frames")(status), "frame")} dropped`,
  },
  {
    title: "Named",
    level: (status) => status.named_tracks / (status.tracks || 1),
    format: percent,
    top: 1,
    remark: (status) => `${count(status.answers, "answer")}, ${count(status.unnamed_people, "person", "people")} left to name`,
  },
];

export async function statusView(root, _, signal) {
  const charts = CHARTS.map(chart);
  const [totals, about, streamRows] = [
    h("dl", { class: "totals" }),
    h("p", { class: "muted small" }),
    h("div", { class: "rows panel" }),
  ];
  const streams = section("Streams", streamRows);
  const showStreams = mirror(streamRows, ([source, detail]) => sourceRow(source, detail));
  const lists = [
    sourceList("Failed", "failed", signal),
    sourceList("Missing", "missing", signal),
    sourceList("Being indexed", "indexing", signal),
  ];

  function draw() {
    const { status } = live;
    const history = live.history.length ? live.history : [{ timeS: 0, status }];
    CHARTS.forEach((figure, index) => charts[index].draw(series(figure, history), figure.remark(status)));
    fill(
      totals,
      Object.entries(totalsOf(status)).map(([label, value]) =>
        h("div", { class: "panel" }, h("dt", {}, label), h("dd", {}, number(value))),
      ),
    );
    fill(
      about,
      joined(`castlist ${status.version}`, status.pack && `${status.pack} pack`, `${status.learner} learner`),
    );
    showStreams(status.streams.map(streamRow));
    streams.hidden = !status.streams.length;
  }

  fill(
    root,
    heading(
      "Status",
      exportButton(() => ({ stem: "castlist" }), "Export the library"),
    ),
    totals,
    h(
      "div",
      { class: "charts" },
      charts.map(({ element }) => element),
    ),
    streams,
    lists.map(({ element }) => element),
    about,
  );
  draw();
  on("sampled", draw, signal);
  const refresh = () => Promise.all(lists.map((list) => list.refresh()));
  keepFresh(refresh, signal, SOURCE_TOPICS);
  await refresh();
}

function totalsOf({ sources, tracks, people }) {
  return { "Files indexed": sources.done ?? 0, Appearances: tracks, People: people, Failed: sources.failed ?? 0 };
}

function series({ rate, level }, history) {
  return history.map(({ timeS, status }, index) => {
    if (level) return [timeS, level(status)];
    const earlier = history[Math.max(0, index - RATE_SAMPLES)];
    // Counters start again with the daemon.
    return [timeS, Math.max(0, rate(status) - rate(earlier.status)) / (timeS - earlier.timeS || 1)];
  });
}

function streamRow({ source, path, name, state, error, in_view: inView }) {
  const seen = state === "live" && `In view: ${inView.map((name) => name ?? "someone unnamed").join(", ") || "nobody"}`;
  return [{ id: source, kind: "stream", path, name, state, error }, joined(sentence(state), seen)];
}

function section(title, content) {
  return h("section", { class: "stack", "aria-label": title, hidden: true }, h("h2", {}, title), content);
}

function sourceList(title, state, signal) {
  async function fetchPage(page) {
    const { sources, next } = await call("sources", { state, ...page });
    return { rows: sources, next };
  }

  const list = pagedList(
    { layout: "rows panel", fetchPage, build: sourceRow, onpage: (_, rows) => (element.hidden = !rows.length) },
    signal,
  );
  const element = section(title, list.element);
  return { element, refresh: list.refresh };
}
