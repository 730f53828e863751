// First run: get footage in, and watch it being read.

import { call } from "../core/api.js";
import { fill, h, mirror } from "../core/dom.js";
import { count } from "../core/format.js";
import { keepFresh, live, on, SOURCE_TOPICS } from "../core/live.js";
import { addPanel } from "../parts/adding.js";
import { linkButton, progressBar } from "../parts/controls.js";
import { waitingFiles } from "../parts/shell.js";
import { sourceRow } from "../parts/source-row.js";

const SHOWN_SOURCES = 4;

export async function welcomeView(root, _, signal) {
  const rows = h("div", { class: "rows" });
  const bar = progressBar("All files", 0);
  const summary = h("strong");
  const start = linkButton("Start naming", "#/tag", { kind: "primary" });
  const progress = h(
    "section",
    { class: "panel stack", "aria-label": "Progress", hidden: true },
    h("div", { class: "heading" }, summary, start),
    bar,
    rows,
  );
  const showRows = mirror(rows, sourceRow);

  async function refresh() {
    const [indexing, newest, overall] = await Promise.all([
      call("sources", { state: "indexing", limit: SHOWN_SOURCES }),
      call("sources", { order: "newest", limit: SHOWN_SOURCES }),
      call("progress"),
    ]);
    const others = newest.sources.filter(({ state }) => state !== "indexing");
    const sources = [...indexing.sources, ...others].slice(0, SHOWN_SOURCES);
    showRows(sources);
    bar.value = overall.done_bytes / (overall.size_bytes || 1);
    bar.hidden = overall.idle;
    progress.hidden = !sources.length;
  }

  function summarise(status) {
    const waiting = waitingFiles(status);
    fill(summary, `${count(status.tracks, "appearance")} found`, waiting ? `, ${count(waiting, "file")} to go` : null);
    start.hidden = !status.tracks;
  }

  fill(
    root,
    h("h1", {}, "Who is in your footage?"),
    h(
      "p",
      { class: "lead" },
      "castlist finds every face, asks you for a few names, and works out the rest. Nothing leaves this machine.",
    ),
    progress,
    h(
      "section",
      { class: "panel", "aria-label": "Add footage" },
      addPanel(() => scrollTo(0, 0)),
    ),
  );
  summarise(live.status);
  on("status", summarise, signal);
  keepFresh(refresh, signal, SOURCE_TOPICS);
  await refresh();
}
