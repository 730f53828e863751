// Sends files to the daemon one at a time, with their progress in view on every page.

import { OFFLINE, Refusal } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { emit } from "../core/live.js";
import { iconButton, progressBar } from "./controls.js";
import { pin, toast } from "./toasts.js";

// What cameras and photo managers leave beside the footage.
const CLUTTER = /^\.|^thumbs\.db$|\.(aae|ini|json|lrv|thm|txt|xml|xmp)$/i;
const isFootage = ({ name }) => !CLUTTER.test(name);

const queue = [];
const label = h("p");
const bar = progressBar("Upload", 0);
const panel = h(
  "div",
  { class: "toast", "aria-live": "off" },
  h("div", {}, label, bar),
  iconButton("close", "Stop uploading", stop),
);
let sending = null;

addEventListener("beforeunload", (event) => sending && event.preventDefault());

export function uploadFiles(files) {
  const footage = files.filter(isFootage);
  // If there is nothing else, the files were meant, and the daemon says what is wrong with them.
  enqueue(footage.length ? footage : files);
}

function enqueue(files) {
  for (const file of files) queue.push(file);
  if (!sending && queue.length) drain();
}

/** Takes dropped folders too. */
export async function uploadDropped(transfer) {
  // Items can be read only during the drop event.
  const items = [...transfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  uploadFiles(items.filter(([entry, file]) => file && !entry?.isDirectory).map(([, file]) => file));
  for (const [entry] of items) if (entry?.isDirectory) await uploadFolder(entry);
}

async function uploadFolder(folder) {
  const reader = folder.createReader();
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return;
    for (const entry of entries.filter(isFootage)) {
      if (entry.isDirectory) await uploadFolder(entry);
      else enqueue([await new Promise((resolve, reject) => entry.file(resolve, reject))]);
    }
  }
}

async function drain() {
  const refused = [];
  let addedCount = 0;
  pin(panel);
  while (queue.length) {
    const file = queue.shift();
    fill(label, `Uploading ${file.name}`, queue.length ? `, then ${queue.length} more` : null);
    await send(file).then(
      (isAdded) => (addedCount += Number(isAdded)),
      (error) => refused.push(`${file.name}: ${error.message}`),
    );
  }
  sending = null;
  panel.remove();
  if (refused.length)
    toast(`Could not add ${count(refused.length, "file")}. ${refused[0]}`, { kind: "problem", lasting: true });
  else if (addedCount) toast(`Added ${count(addedCount, "file")}.`);
}

// Not fetch, which does not report an upload's progress.
function send(file) {
  const request = (sending = new XMLHttpRequest());
  const query = new URLSearchParams({ name: file.name, modified_s: Math.max(0, file.lastModified / 1000) });
  bar.value = 0;
  return new Promise((resolve, reject) => {
    request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / (total || 1));
    request.onabort = () => resolve(false);
    request.onerror = () => reject(new Refusal(OFFLINE));
    request.onload = ({ target: { response } }) => {
      if (!response?.ok) return reject(new Refusal(response?.error ?? OFFLINE));
      emit("source.progress", response);
      resolve(true);
    };
    request.responseType = "json";
    request.open("POST", `api/upload?${query}`);
    request.send(file);
  });
}

function stop() {
  queue.length = 0;
  sending?.abort();
}
