// Keeps requests in order and few.

/** Runs `task` at once, and then at most once per `gapMs`. Calls in between lead to one more run. */
export function throttled(task, gapMs, signal) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted && !signal?.aborted) {
        wanted = false;
        await task();
        await new Promise((resolve) => setTimeout(resolve, gapMs));
      }
    } finally {
      running = false;
    }
  };
}

/** Wraps promises so that one which a later one has overtaken resolves to null, and draws no stale data. */
export function latestOnly() {
  let turns = 0;
  return (promise) => {
    const turn = ++turns;
    return promise.then(
      (value) => (turn === turns ? value : null),
      (error) => (turn === turns ? Promise.reject(error) : null),
    );
  };
}
