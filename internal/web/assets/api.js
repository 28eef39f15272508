// Talks to `muster web`. The types are those of internal/api/views.go, as far as the page uses them.

/**
 * @typedef {{cluster: string, head: string, term: number, voters: string[], tolerates: number, nodes: number,
 *   nodes_up: number, slots: number, jobs_pending: number, jobs_running: number, last_event: number,
 *   contact_seconds: number, answered_by: string, stale: boolean}} Status
 * @typedef {{name: string, state: string, role: string, slots: number, cpus: number, memory: number,
 *   gpus: string[] | null, arch: string, ranks: number, tasks: number}} ClusterNode
 * @typedef {{id: number, name: string, kind: string, state: string, command: string[], total: number, pending: number,
 *   running: number, done: number, failed: number, cancelled: number, skipped: number, started?: string, ended?: string}} Job
 * @typedef {{job: number, rank: number, state: string, node: string, pid: number, attempts: number, exit_code: number | null,
 *   input?: string[], started?: string, ended?: string, peak_memory?: number}} Process
 * @typedef {{id: number, time: string, kind: string, job?: number, message: string}} ClusterEvent
 */

// Storage is private to an origin, port included, which cookies are not.
const secretKey = "muster-secret";
const patience = 15_000;

/** An answer that is not a success. Status 0 means that `muster web` gave none. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} method @param {string} path @param {string | null} bearer */
async function call(method, path, bearer) {
  let response, body;
  try {
    response = await fetch(path, { method, headers: { Authorization: `Bearer ${bearer}` }, signal: AbortSignal.timeout(patience) });
    body = await response.json();
  } catch (error) {
    throw new Failure(response?.status === 404 ? 404 : 0, String(error));
  }
  if (!response.ok) throw new Failure(response.status, body.error);
  return { body, headers: response.headers };
}

/** Exchanges the link's token, if there is one, for the secret. */
export async function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", "/");
  try {
    localStorage.setItem(secretKey, (await call("POST", "/session", token)).body.secret);
  } catch {
    // This browser may have the secret already. If not, the first question says so.
  }
}

/** @param {string} path */
export const get = async (path) => (await call("GET", path, localStorage.getItem(secretKey))).body;

/**
 * Gets a page of a list, and where the next is from. Empty parameters are left out.
 * @param {string} path @param {Record<string, string | number>} parameters
 * @returns {Promise<{items: any[], next: string}>}
 */
export async function list(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== ""));
  const { body, headers } = await call("GET", `${path}?${query}`, localStorage.getItem(secretKey));
  return { items: body, next: headers.get("Link")?.match(/[?&]from=(\d+)/)?.[1] ?? "" };
}

/** Reports whether the question was at fault, and not the cluster. @param {unknown} error */
export const isRefusal = (error) => error instanceof Failure && [400, 404].includes(error.status);
