// A small live chart of one figure.

import { fill, h, svg } from "../core/dom.js";
import { HISTORY_S } from "../core/live.js";

const HEIGHT = 100;
const SHORTEST_SPAN_S = 20;

/** `format(value)` words a value. `top` is the least that the vertical axis reaches. */
export function chart({ title, format, top }) {
  const [current, detail, ceiling, span] = [h("strong"), h("span", { class: "muted small" }), h("span"), h("span")];
  const [area, line] = [svg("path", { class: "area" }), svg("path", { class: "line" })];
  const plot = svg(
    "svg",
    { viewBox: `0 0 100 ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    area,
    line,
  );
  const element = h(
    "figure",
    { class: "chart panel" },
    h("figcaption", {}, h("span", { class: "muted" }, title), current, detail),
    h("div", { class: "axis end", "aria-hidden": "true" }, ceiling),
    plot,
    h("div", { class: "axis", "aria-hidden": "true" }, span, h("span", {}, "now")),
  );

  /** Points are `[timeS, value]`, oldest first. */
  function draw(points, remark) {
    const [nowS, latest] = points.at(-1);
    const spanS = Math.min(Math.max(nowS - points[0][0], SHORTEST_SPAN_S), HISTORY_S);
    const highest = Math.max(top, ...points.map(([, value]) => value));
    const x = (timeS) => 100 - ((nowS - timeS) / spanS) * 100;
    const outline = points.map(([timeS, value]) => `${x(timeS)} ${HEIGHT - (value / highest) * HEIGHT}`).join("L");
    line.setAttribute("d", `M${outline}h0`);
    area.setAttribute("d", `M${x(points[0][0])} ${HEIGHT}L${outline}V${HEIGHT}z`);
    fill(current, format(latest));
    fill(detail, remark);
    fill(ceiling, format(highest));
    fill(span, `${Math.round(spanS)} s ago`);
  }

  return { element, draw };
}
