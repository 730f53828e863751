// One lane for each person in a video.

import { fill, h, mirror, personLink, setStyle, svg } from "../core/dom.js";
import { clock, duration, number } from "../core/format.js";
import { button, iconButton } from "../parts/controls.js";
import { face } from "../parts/pictures.js";

const FIRST_LANES = 10;
const LANE_UNITS = 1000;
const NARROWEST_UNITS = 2;
const HUES = [180, 55, 300, 140, 15, 255, 95, 340];

export const laneKey = ({ person, group, id }) => (person !== null ? `name ${person}` : `group ${group ?? `of ${id}`}`);

/** Named people first, each by screen time. */
export function lanesOf(tracks) {
  const lanes = [...Map.groupBy(tracks, laneKey)].map(([key, own]) => {
    const lengthS = (track) => track.end_s - track.start_s;
    return {
      key,
      name: own[0].person,
      label: own[0].label,
      cover: own.reduce((longest, track) => (lengthS(track) > lengthS(longest) ? track : longest)).id,
      spans: union(own),
    };
  });
  lanes.sort((a, b) => (a.name === null) - (b.name === null) || totalS(b.spans) - totalS(a.spans));
  return lanes.map((lane, index) => ({ ...lane, hue: HUES[index % HUES.length] }));
}

const totalS = (spans) => spans.reduce((sum, [startS, endS]) => sum + endS - startS, 0);

function union(tracks) {
  const spans = [];
  for (const { start_s: startS, end_s: endS } of tracks.toSorted((a, b) => a.start_s - b.start_s)) {
    const last = spans.at(-1);
    if (last && startS < last[1]) last[1] = Math.max(last[1], endS);
    else spans.push([startS, endS]);
  }
  return spans;
}

export function timeline(lengthS, playback) {
  const readout = h("span", { class: "readout" });
  const oninput = () => playback.seek(slider.valueAsNumber);
  const slider = h("input", {
    type: "range",
    "aria-label": "Position",
    min: 0,
    max: lengthS,
    step: "any",
    value: 0,
    oninput,
  });
  const [list, footer] = [h("ul"), h("div", { class: "list-end" })];
  const element = h(
    "section",
    { class: "timeline panel", "aria-label": "Timeline" },
    h("div", { class: "lane" }, readout, slider),
    list,
    footer,
  );
  const showLanes = mirror(list, (lane) => laneRow(lane, lengthS, playback));
  let limit = FIRST_LANES;

  function show(lanes) {
    const showMore = () => {
      limit *= 4;
      show(lanes);
    };
    showLanes(lanes.slice(0, limit));
    fill(
      footer,
      lanes.length > limit && button(`Show more of the ${number(lanes.length)} people`, showMore, { kind: "quiet" }),
    );
  }

  function mark(timeS) {
    setStyle(element, { "--playhead": `${(timeS / lengthS) * 100}%` });
    if (!slider.matches(":active")) slider.value = timeS;
    slider.ariaValueText = clock(timeS);
    readout.textContent = `${clock(timeS)} / ${clock(lengthS)}`;
  }

  return { element, show, mark };
}

function laneRow({ name, label, cover, spans, hue }, lengthS, playback) {
  const units = (timeS) => (timeS / lengthS) * LANE_UNITS;
  const outline = spans.map(
    ([startS, endS]) => `M${units(startS)} 0h${Math.max(units(endS - startS), NARROWEST_UNITS)}v1H${units(startS)}z`,
  );
  // Just inside a span, since a seek lands on the frame before the time asked for.
  const entry = ([startS, endS]) => Math.min(startS + 0.05, (startS + endS) / 2);
  const jump = (span) => span && playback.seek(entry(span));

  // In a long video an appearance is thinner than a fingertip, so a near miss counts.
  function onclick({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const [timeS, slackS] = [((clientX - left) / width) * lengthS, (6 / width) * lengthS];
    const within = (marginS) => spans.find(([startS, endS]) => timeS >= startS - marginS && timeS <= endS + marginS);
    if (!within(0) && within(slackS)) jump(within(slackS));
    else playback.seek(timeS);
  }

  return h(
    "li",
    { class: `lane ${name === null ? "unnamed" : ""}`, style: { "--hue": hue } },
    h(
      "a",
      { class: "who", href: personLink(name, cover) },
      face(cover),
      h("span", {}, h("bdi", { title: label }, label), h("small", { class: "muted" }, duration(totalS(spans)))),
    ),
    h(
      "div",
      { class: "bars", onclick },
      svg(
        "svg",
        { viewBox: `0 0 ${LANE_UNITS} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
        svg("path", { d: outline.join("") }),
      ),
    ),
    h(
      "div",
      { class: "steps" },
      iconButton("previous", `Previous appearance of ${label}`, () =>
        jump(spans.findLast((span) => entry(span) < playback.time() - 0.3)),
      ),
      iconButton("next", `Next appearance of ${label}`, () =>
        jump(spans.find(([startS]) => startS > playback.time()) ?? spans[0]),
      ),
    ),
  );
}
