// The `client` of this browser's requests. The daemon records it with each answer, and leases questions to it.

const TYPED_NAME_KEY = "client";
const GUEST_NAME_KEY = "guest";

/** Return the name that the user typed, or an empty string. */
export const getTypedClientName = () => localStorage.getItem(TYPED_NAME_KEY) ?? "";

/** Return the typed name, or else a random one that this browser keeps. */
export function getClientName() {
  if (!localStorage.getItem(GUEST_NAME_KEY)) {
    const [suffix] = crypto.getRandomValues(new Uint32Array(1));
    localStorage.setItem(GUEST_NAME_KEY, `Guest ${100_000 + (suffix % 900_000)}`);
  }
  return getTypedClientName() || String(localStorage.getItem(GUEST_NAME_KEY));
}

/** @param {string} name An empty string restores the random name. */
export function setClientName(name) {
  localStorage.setItem(TYPED_NAME_KEY, name);
}
