// Numbers, times and paths as people read them.

// A stream's times count from the epoch, and no file is three years long.
const FIRST_EPOCH_S = 1e8;

export const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

/** Rounded down, so that 100% means all. */
export const percent = (share) => `${Math.floor(share * 100 + 1e-9)}%`;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const fileName = (path) => (path.includes("://") ? path : path.split(/[/\\]/).findLast(Boolean) || path);

/** What a source is called: a stream's name, or else the last part of its path. */
export const getSourceTitle = ({ name, path }) => name ?? fileName(path);

/** A position in a video, such as 1:02:03. */
export function clock(timeS) {
  if (timeS > FIRST_EPOCH_S)
    return new Date(timeS * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });
  const [hours, minutes, seconds] = [timeS / 3600, (timeS / 60) % 60, timeS % 60].map(Math.floor);
  const two = (part) => String(part).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(seconds)}` : `${minutes}:${two(seconds)}`;
}

/** A length of time, such as 4 min 10 s. */
export function duration(lengthS) {
  if (lengthS < 10) return `${number(lengthS)} s`;
  const whole = Math.round(lengthS);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${number(Math.floor(whole / 3600))} h ${Math.floor(whole / 60) % 60} min`;
}

export function size(bytes) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${number(bytes / 1000 ** step)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}
