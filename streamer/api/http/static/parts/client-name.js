// The button and the dialog that set the name under which this browser answers.

import { call } from "../core/api.js";
import { getClientName, getTypedClientName, setClientName } from "../core/client.js";
import { h } from "../core/dom.js";
import { button, field } from "./controls.js";
import { formDialog } from "./dialogs.js";

async function editClientName() {
  const input = h("input", { value: getTypedClientName(), maxlength: 200, autocomplete: "name", dir: "auto" });
  const submit = async () => {
    const name = input.value.trim().normalize().replace(/\s+/g, " ");
    await call("names", { client: name || null }); // Rejects a name that would make every later request fail.
    await call("questions", { hold: false });
    setClientName(name);
  };
  const text = "History shows it beside your answers. People with different names get different questions.";
  if (await formDialog({ title: "Who is answering?", text, action: "Save", submit }, field("Your name", input))) {
    dispatchEvent(new HashChangeEvent("hashchange"));
  }
}

export const createClientButton = () =>
  button(`Answering as ${getClientName()}`, editClientName, /** @type {object} */ ({ kind: "quiet", glyph: "person" }));
