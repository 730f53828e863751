// Shows the view that the address names.

import { fill, h } from "./core/dom.js";
import { connect, live, on } from "./core/live.js";
import { markCurrent, mountShell } from "./parts/shell.js";
import { emptyView, errorState } from "./parts/states.js";
import { complain, toast } from "./parts/toasts.js";
import { uploadDropped } from "./parts/uploads.js";
import { showDismissedView } from "./views/dismissed.js";
import { showHistoryView } from "./views/history.js";
import { libraryView } from "./views/library.js";
import { peopleView } from "./views/people.js";
import { personView } from "./views/person.js";
import { screenTimeView, togetherView } from "./views/reports.js";
import { showReviewView } from "./views/review.js";
import { searchView } from "./views/search.js";
import { statusView } from "./views/status.js";
import { tagView } from "./views/tag.js";
import { videoView } from "./views/video.js";
import { welcomeView } from "./views/welcome.js";

// A view is `async (root, params, signal)`. The signal aborts when the user leaves it.
const VIEWS = new Map([
  ["welcome", { view: welcomeView, title: "Welcome", section: null }],
  ["tag", { view: tagView, title: "Tag", section: "tag" }],
  ["people", { view: peopleView, title: "People", section: "people" }],
  ["person", { view: personView, title: "People", section: "people" }],
  ["review", { view: showReviewView, title: "Review", section: "people" }],
  ["dismissed", { view: showDismissedView, title: "People", section: "people" }],
  ["history", { view: showHistoryView, title: "History", section: "history" }],
  ["library", { view: libraryView, title: "Library", section: "library" }],
  ["video", { view: videoView, title: "Library", section: "library" }],
  ["search", { view: searchView, title: "Search", section: "search" }],
  ["screen-time", { view: screenTimeView, title: "Screen time", section: "search" }],
  ["together", { view: togetherView, title: "Together", section: "search" }],
  ["status", { view: statusView, title: "Status", section: "status" }],
]);

const main = document.getElementById("view");
let visit = new AbortController();

async function show() {
  const [name, query] = location.hash.slice(2).split("?");
  if (!VIEWS.has(name)) return location.replace(live.status.tracks ? "#/tag" : "#/welcome");
  const { view, title, section } = VIEWS.get(name);
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const root = h("div", { class: `view view-${name}` });
  document.title = `${title} · castlist`;
  markCurrent(section);
  fill(main, root);
  main.focus();
  scrollTo(0, 0);
  try {
    await view(root, new URLSearchParams(query), signal);
  } catch (error) {
    fill(root, errorState(error, show, emptyView));
    on("reconnected", show, signal);
  }
}

addEventListener("unhandledrejection", (event) => complain(event.reason));
// A file dropped beside a drop zone would otherwise replace the page.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const isUnhandled = !event.defaultPrevented && event.dataTransfer.files.length > 0;
  event.preventDefault();
  if (!isUnhandled) return;
  // Elsewhere a photo may be meant for a search, which must not store it.
  if (main.querySelector(".view-tag, .view-library, .view-welcome")) uploadDropped(event.dataTransfer);
  else toast("To add files, drop them on Tag or Library.");
});
// A dragged face would count as a file, and be uploaded.
addEventListener("dragstart", (event) => event.target instanceof HTMLImageElement && event.preventDefault());

mountShell();
await connect();
addEventListener("hashchange", show);
show();
