// One question at a time. The name field keeps the focus, so shortcuts are keys that start no name.

import { call, Refusal, request } from "../core/api.js";
import { getClientName } from "../core/client.js";
import { fill, h, isInField, onShortcut } from "../core/dom.js";
import { count, percent, sentence } from "../core/format.js";
import { live, on } from "../core/live.js";
import { latestOnly, throttled } from "../core/timing.js";
import { addButton } from "../parts/adding.js";
import { answer, isUndoKey, redo, takeBack } from "../parts/answers.js";
import { acceptDrops, button, linkButton } from "../parts/controls.js";
import { fetchNameLookup } from "../parts/known-names.js";
import { nameInput } from "../parts/name-input.js";
import { emptyView } from "../parts/states.js";
import { dismissToast } from "../parts/toasts.js";
import { uploadDropped } from "../parts/uploads.js";
import { moment, nameCaption, portrait } from "./question.js";
import { createTagTools, readScope, showProgress } from "./tag-scope.js";

const MAX_SUGGESTIONS = 5;
const KEY_LABELS = { ArrowRight: "→", ArrowLeft: "←" };
// The question on screen has a current `gain` while it is among this many of the best.
const COMPARED_QUESTIONS = 5;
let leaseRelease = null;

/** Lets other clients have this browser's question. The request outlives the page. */
function releaseLease() {
  const body = JSON.stringify({ client: getClientName(), hold: false });
  const headers = { "content-type": "application/json" };
  leaseRelease = request("questions", { method: "POST", headers, body, keepalive: true }).catch(() => {});
}

export async function tagView(root, params, signal) {
  const scope = await readScope(params);
  const name = nameInput({
    "aria-label": "Name",
    placeholder: "Type a name",
    submitOnPick: true,
    enterkeyhint: "done",
  });
  const progress = h("div", { class: "tag-progress" });
  const [faces, scene, title, remark] = [
    h("div", { class: "faces-of" }),
    h("div", { class: "moment" }),
    h("h1"),
    h("p", { class: "muted" }),
  ];
  const [suggestions, others] = [h("div", { class: "suggestions" }), h("div", { class: "others" })];
  const form = h(
    "form",
    { class: "inline", onsubmit: submitName },
    name.element,
    h("button", { class: "button primary" }, "Save"),
  );
  const evidence = h("div");
  const asking = h("div", { class: "asking" }, h("header", {}, title, remark, evidence), suggestions, form, others);
  const card = h("section", { class: "question panel", hidden: true }, faces, asking, scene);
  const [rest, outcome] = [h("div"), h("p", { class: "outcome", role: "status" })];
  const undo = { label: "Undo", key: "ArrowLeft", run: () => act(takeBack) };
  const newest = latestOnly();
  const draftByTrack = new Map();
  let used = new Set();
  let question = null;
  let summary = null;
  let choices = [];
  let busy = false;
  let isOutdated = false;
  let hasTyped = false;
  let picturesWanted = new AbortController();

  async function ask() {
    await leaseRelease;
    const reply = !signal.aborted && (await newest(call("questions", { limit: 1, source: scope?.source })));
    if (!reply || signal.aborted) return;
    if (question) draftByTrack.set(question.track, name.input.value);
    question = reply.questions[0] ?? null;
    [summary, isOutdated, hasTyped] = [reply, false, false];
    name.set(draftByTrack.get(question?.track) ?? "");
    picturesWanted.abort();
    picturesWanted = new AbortController();
    card.hidden = !question;
    card.dataset.track = question?.track ?? "";
    showChoices();
    showSummary();
    if (question) showQuestion();
  }

  // Updates the counts, the remark and the offered names, but keeps the face on screen unless it is gone.
  async function refreshQuestion() {
    if (busy) return;
    if (!question || isOutdated) return ask();
    const shown = question;
    const [reply, findName, { tracks }] = await Promise.all([
      call("questions", { client: null, limit: COMPARED_QUESTIONS, source: scope?.source }), // keeps the lease
      fetchNameLookup(),
      call("tracks", { track: shown.track }),
    ]);
    if (busy || shown !== question) return;
    used = new Set([...used].map(findName).filter(Boolean));
    const proposal = proposedName(question);
    if (!tracks.length || (proposal !== null && !findName(proposal))) return ask();
    question.gain = reply.questions.find(({ track }) => track === shown.track)?.gain ?? 0;
    question.suggestions = question.suggestions.filter((suggestion) => findName(suggestion.name));
    summary = reply;
    showChoices();
    showSummary();
  }

  function showQuestion() {
    fill(faces, portrait(question));
    fill(scene, moment(question, picturesWanted.signal));
    fill(evidence, nameCaption(question));
    fill(title, wording(question));
    // On a phone the keyboard would cover the face.
    if (matchMedia("(pointer: fine)").matches) name.input.focus({ preventScroll: true });
    else name.input.blur();
    scrollTo(0, 0);
    form.scrollIntoView({ block: "nearest" });
  }

  function showChoices() {
    const previous = JSON.stringify(choices);
    choices = question ? [...suggestedNames(question, used, sendKnownName), ...otherAnswers(question, send)] : [];
    if (JSON.stringify(choices) === previous) return;
    const [likely, recent] = ["suggested", "used"].map((kind) => choices.filter((choice) => choice.kind === kind));
    fill(
      suggestions,
      likely.map(suggestionButton),
      recent.length > 0 && h("small", { class: "muted" }, "Just used"),
      recent.map(choiceButton),
    );
    fill(others, choices.filter((choice) => !choice.kind).map(choiceButton));
  }

  function showSummary() {
    if (!summary) return;
    showProgress(progress, scope, summary.unnamed_people);
    fill(remark, question && explanation(question, summary.worth_asking || !live.status.idle));
    const state = question ? "" : restingState(live.status, summary.reserved, scope);
    if (rest.dataset.state !== state) fill(rest, RESTING[state]?.());
    rest.dataset.state = state;
  }

  // Keys pressed meanwhile are dropped, since they would land on a face that the user has not seen.
  async function act(change) {
    if (busy) return;
    busy = true;
    card.ariaBusy = "true";
    name.input.readOnly = true;
    dismissToast();
    try {
      await change().then(
        (text) => {
          report(text);
          isOutdated = true;
        },
        (error) => {
          report(sentence(error.message), true);
          isOutdated ||= error.code === "not_found" && !name.value();
        },
      );
      if (isOutdated) await ask();
    } finally {
      busy = false;
      card.ariaBusy = null;
      name.input.readOnly = false;
    }
  }

  function report(text, failed = false) {
    outcome.classList.toggle("problem", failed);
    fill(outcome, text);
  }

  function send(op, fields = {}) {
    act(() => answer(op, { track: question.track, ...fields }));
  }

  // A tag would bring back a name that was forgotten a moment ago.
  function sendKnownName(op, fields) {
    act(async () => {
      if ((await fetchNameLookup())(fields.name)) return answer(op, { track: question.track, ...fields });
      used.delete(fields.name);
      throw new Refusal({ code: "not_found", message: `Nobody is named ${fields.name} any more.` });
    });
  }

  function remember(given) {
    if (given?.op === "tag") used.add(given.name);
    if (given?.op === "undo") used.delete(given.name);
    if (["undo", "redo"].includes(given?.op)) askIfFree();
  }

  function submitName(event) {
    event.preventDefault();
    if (!name.value()) return;
    act(async () => {
      const text = await answer("tag", { track: question.track, name: name.value() });
      name.set("");
      return text;
    });
  }

  onShortcut((event) => {
    if (isUndoKey(event)) {
      // In the field these keys edit text, but must not bring back what was typed for another face.
      if (isInField(event)) return hasTyped || event.preventDefault();
      event.preventDefault();
      return event.shiftKey ? redo() : undo.run();
    }
    const plain = !event.ctrlKey && !event.metaKey && !event.altKey;
    const choice = plain && [...choices, undo].find(({ key }) => key === event.key);
    if (!choice) return;
    event.preventDefault();
    if (!event.repeat) choice.run();
  }, signal);
  name.input.addEventListener("input", () => (hasTyped = true));

  // A question on screen is replaced only once it has been answered elsewhere, and never while a name is being typed.
  const askIfFree = () => busy || name.value() || ask();
  let needsRefresh = false;
  const refresh = throttled(
    async () => {
      needsRefresh = busy;
      await refreshQuestion().catch((error) => error.code === "offline" || Promise.reject(error));
    },
    500,
    signal,
  );
  on(["question.opened", "stale", "reconnected"], refresh, signal);
  on(
    "question.closed",
    ({ track, reason }) => track === question?.track && reason === "answered" && askIfFree(),
    signal,
  );
  on("answered", remember, signal);
  on("status", showSummary, signal);
  // No event announces the end of another client's lease.
  on("sampled", () => (needsRefresh || (!question && summary?.reserved > 0)) && refresh(), signal);
  addEventListener("pagehide", releaseLease, { signal });
  signal.addEventListener("abort", releaseLease);

  const outcomeBar = h("div", { class: "outcome-bar" }, outcome, choiceButton(undo));
  acceptDrops(fill(root, progress, card, rest, outcomeBar, createTagTools(scope)), uploadDropped);
  await ask();
}

/** The likely names, and then those just used: a new look of a known person is not always recognised. */
function suggestedNames({ suggestions, person }, used, send) {
  const odds = new Map(suggestions.map(({ name, probability }) => [name, probability]));
  const names = new Set([...(person === null ? [] : [person]), ...odds.keys(), ...[...used].slice(-MAX_SUGGESTIONS)]);
  return [...names].slice(0, MAX_SUGGESTIONS).map((name, index) => ({
    kind: name === person || odds.has(name) ? "suggested" : "used",
    label: name,
    probability: odds.get(name),
    key: String(index + 1),
    run: () => send("tag", { name }),
  }));
}

function otherAnswers(question, send) {
  const name = proposedName(question);
  return [
    name !== null && { label: `Not ${name}`, key: "0", run: () => send("reject", { name }) },
    { label: "Stranger", key: "-", run: () => send("ignore") },
    { label: "Not a face", key: "/", run: () => send("not_a_face") },
    { label: "Skip", key: "ArrowRight", run: () => send("skip") },
  ].filter(Boolean);
}

const proposedName = ({ kind, person, suggestions }) =>
  person ?? (kind === "who" ? null : (suggestions[0]?.name ?? null));

function wording(question) {
  const name = proposedName(question);
  if (name === null) return "Who is this?";
  return [question.kind === "recheck" ? "Is this really " : "Is this ", h("bdi", {}, name), "?"];
}

function explanation({ kind, gain }, worthAsking) {
  if (kind === "recheck") return "An earlier answer does not fit what castlist has seen since.";
  if (!worthAsking) return "You can stop here: from now on, an answer names little more than its own face.";
  return gain >= 1.5 ? `Your answer should name about ${count(Math.round(gain), "appearance")}.` : null;
}

function choiceButton({ label, key, run }) {
  const element = button(label, () => run(), { key: KEY_LABELS[key] ?? key });
  element.ariaKeyShortcuts = key;
  return element;
}

function suggestionButton(choice) {
  const element = choiceButton(choice);
  element.classList.add("likely");
  if (choice.probability >= 0.01)
    element.append(h("small", { class: "muted" }, percent(Math.min(choice.probability, 0.99))));
  return element;
}

function restingState({ idle, tracks }, reservedCount, scope) {
  if (reservedCount) return "reserved";
  if (!idle) return "looking";
  if (scope) return "doneInScope";
  return tracks ? "done" : "empty";
}

const RESTING = {
  reserved: () =>
    emptyView("people", "Others are answering the rest", "A question comes to you if they leave it open."),
  doneInScope: () =>
    emptyView(
      "check",
      "No more questions here",
      "The rest of the library may have some.",
      linkButton("Continue everywhere", "#/tag", { kind: "primary" }),
    ),
  looking: () =>
    emptyView("search", "Looking for faces", "Questions appear here as soon as there is someone to ask about."),
  empty: () =>
    emptyView(
      "face",
      "No faces yet",
      "Add videos, photos or a camera, and castlist will ask who is in them.",
      addButton(),
    ),
  done: () =>
    emptyView(
      "check",
      "No more questions",
      "castlist will ask again when it meets someone new.",
      linkButton("See the people", "#/people", { kind: "primary" }),
      linkButton("Search", "#/search"),
    ),
};
