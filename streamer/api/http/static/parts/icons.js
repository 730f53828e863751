// Line icons on a 24 x 24 grid.

import { svg } from "../core/dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const CORNERS = "M3 8V5a2 2 0 0 1 2-2h3M16 3h3a2 2 0 0 1 2 2v3M21 16v3a2 2 0 0 1-2 2h-3M8 21H5a2 2 0 0 1-2-2v-3";

const PATHS = {
  alert: `${circle(12, 12, 9)}M12 7.5v5M12 16.5v.01`,
  camera: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5 5-5M4 20h16",
  face: `${CORNERS}${circle(12, 10, 2.5)}M7.5 17.5a5 5 0 0 1 9 0`,
  folder: "M3 6h6l2 2h10v11H3z",
  history: `${circle(12, 12, 9)}M12 7v5l3.5 2`,
  library: "M3 5h18v14H3zM7 5v14M17 5v14M3 12h4M17 12h4",
  next: "M9 6l6 6-6 6",
  people: `${circle(9, 8, 3.5)}M2.5 20a6.5 6.5 0 0 1 13 0M16 4.7a3.5 3.5 0 0 1 0 6.6M18 14.5a6.5 6.5 0 0 1 3.5 5.5`,
  person: `${circle(12, 8, 4)}M4.5 21a7.5 7.5 0 0 1 15 0`,
  photo: `M3 5h18v14H3zM3 17l6-5 5 4 3-2 4 3${circle(16, 9, 1)}`,
  plus: "M12 5v14M5 12h14",
  previous: "M15 6l-6 6 6 6",
  search: `${circle(11, 11, 7)}M16 16l5 5`,
  status: "M3 12h4l3-8 4 16 3-8h4",
  theme: `${circle(12, 12, 9)}M12 3v18M12 9l5-4.3M12 14l8-6M12 19l9-7`,
  undo: "M8 5L3 10l5 5M3 10h12a5 5 0 0 1 0 10h-3",
  upload: "M12 16V5M7 9l5-5 5 5M4 20h16",
};

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}

export const kindIcon = (kind) => icon({ video: "library", photo: "photo", stream: "camera", folder: "folder" }[kind]);
