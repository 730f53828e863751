// Sends an answer or a correction, and says what it achieved.

import { emit } from "../core/live.js";
import { sendWrite } from "../core/writes.js";
import { describeAnswer, describeAnswerKind, describeOutcome } from "./answer-text.js";
import { button } from "./controls.js";
import { dismissToast, toast } from "./toasts.js";

async function sendAnswer(op, fields) {
  const reply = await sendWrite(op, fields);
  emit("answered", { op, name: fields.name });
  return reply;
}

/** Resolves to a sentence such as "Tagged Ada, and named 212 more." */
export async function answer(op, fields) {
  return describeOutcome(describeAnswer(op, fields), await sendAnswer(op, fields));
}

/** Resolves to a sentence that says what was taken back. */
export async function takeBack(answerId) {
  const { undone, name } = await sendWrite("undo", { answer: answerId });
  emit("answered", { op: "undo", name });
  return `Undid ${describeAnswerKind(undone, name)}.`;
}

function showOutcome(action, reply) {
  toast(describeOutcome(action, reply), {
    action: button("Undo", () => undo(reply.answer), { kind: "quiet" }),
    lasting: reply.contradicts.length > 0,
  });
}

export async function correct(op, fields) {
  showOutcome(describeAnswer(op, fields), await sendAnswer(op, fields));
}

/** Without `answerId`, reverts the latest answer of this browser. */
export async function undo(answerId) {
  dismissToast(); // a second click on its button would take back an earlier answer too
  toast(await takeBack(answerId));
}

/** Without `answerId`, repeats the answer that this browser undid last. */
export async function redo(answerId) {
  const reply = await sendAnswer("redo", { answer: answerId });
  showOutcome(`Redid ${describeAnswerKind(reply.redone, reply.name)}`, reply);
}

/** With Shift, the same keys mean redo. */
export function isUndoKey(event) {
  return (event.ctrlKey || event.metaKey) && !event.repeat && event.key.toLowerCase() === "z";
}
