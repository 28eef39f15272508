// Turns values into words.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} perSecond */
export function rate(perSecond) {
  if (perSecond >= 1 || perSecond === 0) return `${rough.format(perSecond)}/s`;
  return perSecond >= 1 / 60 ? `${rough.format(perSecond * 60)}/min` : `${rough.format(perSecond * 3600)}/h`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.floor(seconds);
  if (s < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (s < 10) return `${seconds.toFixed(1)} s`;
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
}

/** Says how long a job or task ran, or has run. @param {{state: string, started?: string, ended?: string}} of */
export function elapsed({ state, started, ended }) {
  if (!started || (!ended && state !== "running")) return "";
  return duration(((ended ? Date.parse(ended) : Date.now()) - Date.parse(started)) / 1000);
}

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${rough.format(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Gives the time of day, and the date unless it is today. @param {string | number} instant */
export function clock(instant) {
  const date = new Date(instant);
  const time = date.toTimeString().slice(0, 8);
  return date.toDateString() === new Date().toDateString() ? time : `${date.toDateString().slice(4, 10)} ${time.slice(0, 5)}`;
}

/** Keeps a huge argument from slowing the layout. @param {string} text */
export const clip = (text, most = 300) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** Quotes arguments as a shell would need them. @param {string[]} argv */
export const command = (argv) => argv.map((arg) => (/^[\w@%+=:,./{}-]+$/.test(arg) ? arg : `'${arg.replaceAll("'", "'\\''")}'`)).join(" ");
