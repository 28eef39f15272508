// What the user has chosen to see. It is kept in the URL's fragment, so reloading and going back work.

/**
 * @typedef {Record<"jobs" | "jobsFrom" | "job" | "tasks" | "tasksFrom" | "task" | "node" | "eventsTo", string>} Route
 * The jobs and tasks fields are states to filter by. What is not chosen is empty.
 */

const digits = /^\d{1,10}$/;
const word = /^[a-z]+$/;
// Some fields go into paths, so each is held to its form.
const forms = { jobs: word, jobsFrom: digits, job: digits, tasks: word, tasksFrom: digits, task: digits, node: /./, eventsTo: digits };

let parsed = { hash: "?", route: {} };

/** @returns {Route} the same object until the choice changes */
export function route() {
  if (parsed.hash !== location.hash) {
    const given = new URLSearchParams(location.hash.slice(1));
    const fields = Object.entries(forms).map(([name, form]) => [name, form.test(given.get(name) ?? "") ? given.get(name) : ""]);
    parsed = { hash: location.hash, route: Object.fromEntries(fields) };
  }
  return /** @type {Route} */ (parsed.route);
}

/** Returns the link to this view with some changes. @param {Partial<Record<keyof Route, string | number>>} changes */
export function link(changes) {
  const fields = Object.entries({ ...route(), ...changes }).filter(([, value]) => value !== "");
  // A bare # would scroll to the top.
  return `#${new URLSearchParams(fields).toString() || "all"}`;
}

/** @param {number} job */
export const jobLink = (job) => link({ job, tasks: "", tasksFrom: "", task: "" });
