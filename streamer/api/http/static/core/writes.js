// Makes each user action take effect once, despite a double click or a retry after a lost reply.

import { call, OFFLINE } from "./api.js";

const DOUBLE_CLICK_MS = 500;
const DOUBLE_TAP_RADIUS_PX = 30;
// Round icon buttons, such as those of the timeline, are meant to be clicked repeatedly.
const SINGLE_CLICK_SELECTOR = "button.button:not(.round), [role=option]";

/** @type {{body: string, requestId: string, repeatsUntilMs: number, isUnacknowledged: boolean} | null} */
let latestWrite = null;
/** @type {{event: PointerEvent, isOnButton: boolean} | null} */
let firstClick = null;

/**
 * Send a write operation with a `request_id`, and resolve to its reply.
 *
 * A repeat of the latest write has the same id if that write has no reply yet, or if it follows as fast as a double
 * click. The daemon then returns the first reply and changes nothing.
 *
 * @param {string} op
 * @param {object} fields
 * @returns {Promise<any>}
 */
export async function sendWrite(op, fields = {}) {
  const body = JSON.stringify([op, fields]);
  const nowMs = performance.now();
  if (latestWrite?.body !== body || !(latestWrite.isUnacknowledged || nowMs < latestWrite.repeatsUntilMs)) {
    // crypto.randomUUID is not available over plain HTTP.
    const requestId = crypto.getRandomValues(new Uint32Array(4)).join("-");
    latestWrite = { body, requestId, repeatsUntilMs: nowMs + DOUBLE_CLICK_MS, isUnacknowledged: true };
  }
  const write = latestWrite;
  try {
    const reply = await call(op, { ...fields, request_id: write.requestId });
    write.isUnacknowledged = false;
    return reply;
  } catch (error) {
    write.isUnacknowledged = /** @type {{code?: string}} */ (error).code === OFFLINE.code;
    throw error;
  }
}

/** @param {PointerEvent} event */
function isRepeatedClick(event) {
  if (event.detail > 1) return true;
  // Some touch browsers report every tap with `detail` 1.
  if (event.pointerType !== "touch" || !firstClick) return false;
  const { timeStamp, screenX, screenY } = firstClick.event;
  const distancePx = Math.hypot(event.screenX - screenX, event.screenY - screenY);
  return event.timeStamp - timeStamp < DOUBLE_CLICK_MS && distancePx < DOUBLE_TAP_RADIUS_PX;
}

/**
 * Cancel the second click of a double click on a button. It would hit whatever the first click put under the pointer.
 *
 * @param {PointerEvent} event
 */
function cancelRepeatedClick(event) {
  if (!event.detail) return; // From the keyboard or a script.
  const isOnButton = event.target instanceof Element && event.target.closest(SINGLE_CLICK_SELECTOR) !== null;
  if (!isRepeatedClick(event)) {
    firstClick = { event, isOnButton };
  } else if (isOnButton || firstClick?.isOnButton) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/**
 * Keep the second press of a double click on a button from moving the focus or selecting text.
 *
 * @param {MouseEvent} event
 */
function cancelRepeatedPress(event) {
  if (event.detail > 1 && firstClick?.isOnButton) event.preventDefault();
}

/** Treat a key press as a new action, however soon it follows the previous one. */
function endDoubleClickInterval() {
  if (latestWrite) latestWrite.repeatsUntilMs = 0;
}

addEventListener("click", cancelRepeatedClick, { capture: true });
addEventListener("mousedown", cancelRepeatedPress, { capture: true });
addEventListener("keydown", endDoubleClickInterval, { capture: true });
