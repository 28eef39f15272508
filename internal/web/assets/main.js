// Refreshes the panels: once a second while the page is in view, and when the user chooses something.

import { get, signIn } from "./api.js";
import { refreshEvents } from "./events.js";
import { refreshJob } from "./job.js";
import { refreshJobs } from "./jobs.js";
import { refreshNodes } from "./nodes.js";
import { showFailure, showStatus, showWaiting } from "./status.js";
import { refreshTask } from "./task.js";

const interval = 1000;
const overdue = 3000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let wanted = false;
let wake = () => {};

async function refresh() {
  const status = await get("/v1/status");
  if (status.stale) showStatus(status); // at once, as the rest is then slow to come
  const results = await Promise.allSettled([refreshNodes(), refreshEvents(status), refreshJobs().then(refreshJob), refreshTask()]);
  for (const result of results) if (result.status === "rejected") throw result.reason;
  showStatus(status);
  if (main.hidden) {
    main.hidden = false;
    // The timeout runs after the frame has been painted.
    requestAnimationFrame(() => setTimeout(() => performance.mark("painted")));
  }
}

function hurry() {
  wanted = true;
  wake();
}

addEventListener("hashchange", hurry);
document.addEventListener("visibilitychange", hurry);

// One refresh at a time, so that answers cannot overtake each other or pile up on a slow cluster.
for (;;) {
  wanted = false;
  await signIn();
  const watchdog = setTimeout(showWaiting, overdue);
  await refresh().catch(showFailure);
  clearTimeout(watchdog);
  if (wanted) continue;
  await new Promise((resolve) => {
    wake = resolve;
    if (!document.hidden) setTimeout(resolve, interval);
  });
}
