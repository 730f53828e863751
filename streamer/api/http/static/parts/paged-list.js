// A list that loads more as it is scrolled, and can reload in place.

import { MAX_ROWS } from "../core/api.js";
import { fill, h, mirror } from "../core/dom.js";
import { latestOnly } from "../core/timing.js";
import { button } from "./controls.js";

const PAGE_ROWS = 60;

/** `fetchPage({ after, limit })` resolves to `{ rows, next }`, and `onpage` is told of each page that is shown. */
export function pagedList({ layout, fetchPage, build, identity, empty, onpage }, signal) {
  const items = h("ul", { class: layout });
  const footer = h("div", { class: "list-end" });
  const show = mirror(items, (row) => h("li", {}, build(row)), identity);
  const newest = latestOnly();
  const more = button("Show more", loadMore);
  const watcher = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && loadMore(), {
    rootMargin: "400px",
  });
  let rows = [];
  let next = null;
  let busy = false;

  async function load(kept, after, limit) {
    busy = true;
    const page = await newest(fetchPage({ after, limit })).catch((error) => {
      busy = false;
      throw error;
    });
    if (!page) return;
    busy = false;
    [rows, next] = [kept.concat(page.rows), page.next];
    show(rows);
    if (next === null) fill(footer, rows.length ? null : empty?.());
    else if (!more.isConnected) fill(footer, more);
    watcher.disconnect();
    if (next !== null && !signal.aborted) watcher.observe(more);
    onpage?.(page, rows);
  }

  function loadMore() {
    if (!busy && next !== null) load(rows, next, PAGE_ROWS);
  }

  signal.addEventListener("abort", () => watcher.disconnect());
  return {
    element: h("div", {}, items, footer),
    restart: () => load([], 0, PAGE_ROWS),
    refresh: () => load([], 0, Math.min(Math.max(rows.length, PAGE_ROWS), MAX_ROWS)),
  };
}
