// Offers the formats that suit a selection, and saves the chosen one.

import { post, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, sentence } from "../core/format.js";
import { button } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { toast } from "./toasts.js";

const SAVE_WITHIN_MS = 60_000;

/** `selection()` gives `stem` for the file's name, `isVideo`, and the fields of `find` that say what to export. */
export function exportButton(selection, label = "Export") {
  return button(`${label}…`, () => choose(label, selection()), { glyph: "download" });
}

async function choose(title, { stem, isVideo = false, ...fields }) {
  const { formats } = await (await request("exports")).json();
  const isSearch = "people" in fields || "photo" in fields;
  const types = isSearch ? ["search"] : ["sources", ...(isVideo ? ["one_source"] : [])];
  const answersOnly = h("input", { type: "checkbox" });
  const option = ({ name, summaries }) => {
    const onclick = () => {
      dialog.close();
      download(`exports/${name}`, `${stem}.${name}`, { ...fields, answers_only: answersOnly.checked });
    };
    const text = types.map((type) => summaries[type]).find(Boolean);
    if (!text) return null;
    return h(
      "button",
      { class: "button", onclick },
      h("strong", {}, name.toUpperCase()),
      h("small", { class: "muted" }, text),
    );
  };
  const dialog = openDialog(
    title,
    h(
      "div",
      { class: "formats" },
      h("label", { class: "check" }, answersOnly, "Answers only: leave out predicted names"),
      formats.map(option),
    ),
  );
}

/** Posts `fields` to `path`, and saves the response as `fileName`. */
export async function download(path, fileName, fields) {
  toast(`Making ${fileName}…`, { lasting: true });
  const response = await post(path, fields);
  const address = URL.createObjectURL(await response.blob());
  h("a", { href: address, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(address), SAVE_WITHIN_MS);
  const report = JSON.parse(response.headers.get("castlist-export"));
  const summary = `Exported ${count(report.count, report.unit)}${report.problems ? `, with ${count(report.problems, "problem")}` : ""}.`;
  toast([summary, ...report.remarks.map(sentence)].join(" "), {
    kind: report.problems ? "problem" : "",
    lasting: report.remarks.length > 0,
  });
}
