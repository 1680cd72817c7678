import { readFileSync } from 'node:fs';

/** The script sends this header with each refresh. */
export const REFRESH_HEADER = 'idmint-refresh';

/** It changes only what differs, so a selection, the focus and the scrolling all survive a refresh. */
const MORPHDOM = readFileSync(require.resolve('morphdom/dist/morphdom-umd.min.js'), 'utf8');

/**
 * Keeps the page fresh, and says so when it is not.
 * A status of many keyspaces may be slow, so a hung node is found by a probe of its own.
 */
export const SCRIPT = `${MORPHDOM}
const PAUSE_MS = 3000;
const PROBE_TIMEOUT_MS = 4000;
const OUT_OF_DATE_MS = 20000;
const byId = (id) => document.getElementById(id);
const title = document.title;
// The page's own address may hold a password, which fetch refuses.
const home = location.origin + location.pathname;
let updatedMs = Date.now();
let silent = false;
let failure;
let timer;
let underWay;

function showFreshness() {
  const silence = { text: 'This node does not answer. Check that it is running, or open this page on another node.' };
  const age = { text: 'No update has come for a while.' };
  const trouble = (silent && silence) || failure || (Date.now() - updatedMs > OUT_OF_DATE_MS && age);
  const time = new Date(updatedMs).toLocaleTimeString();
  const setText = (id, text) => byId(id).textContent === text || (byId(id).textContent = text);
  setText('updated', 'Updated ' + time);
  setText('trouble', trouble ? trouble.text + ' The figures below are from ' + time + '.' : '');
  byId('stale').hidden = byId('outdated').hidden = !trouble;
  byId('verdict').hidden = Boolean(trouble);
  byId('sign-in').hidden = !trouble?.needsToken;
  document.body.classList.toggle('stale', Boolean(trouble));
  document.title = (trouble ? '(out of date) ' : byId('problems') ? '(!) ' : '') + title;
}

async function load(signal) {
  const query = new URLSearchParams(location.search);
  query.delete('id');
  const response = await fetch(home + '?' + query, { signal, headers: { '${REFRESH_HEADER}': '1' } });
  if (response.status === 401 || response.status === 403)
    return { text: 'This node no longer accepts your token.', needsToken: true };
  const text = await response.text();
  const parts = new DOMParser().parseFromString(text, 'text/html').querySelectorAll('[data-live]');
  if (!response.ok || parts.length === 0)
    return { text: 'This node gives no status at the moment (HTTP ' + response.status + ').' };
  for (const part of parts) morphdom(byId(part.id), part);
  updatedMs = Date.now();
  silent = false;
}

async function refresh() {
  clearTimeout(timer);
  underWay?.abort();
  if (document.hidden) return;
  const own = (underWay = new AbortController());
  const startMs = performance.now();
  const deadline = setTimeout(() => own.abort(), 60000);
  const outcome = await load(own.signal).catch(() => ({ text: 'The last refresh failed.' }));
  clearTimeout(deadline);
  if (own !== underWay || document.hidden) return;
  failure = outcome;
  showFreshness();
  // A slow status is asked for less often.
  timer = setTimeout(refresh, Math.min(10000, Math.max(PAUSE_MS, 2 * (performance.now() - startMs))));
}

async function probe() {
  if (!document.hidden) {
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const answer = fetch(new URL('healthz', home), { signal }).then((reply) => reply.text());
    silent = await answer.then(() => false, () => true);
  }
  showFreshness();
  setTimeout(probe, 2000);
}

byId('search').addEventListener('input', ({ target }) => {
  const query = new URLSearchParams(location.search);
  query.set('search', target.value);
  query.delete('page');
  history.replaceState(null, '', '?' + query);
  clearTimeout(timer);
  underWay?.abort();
  underWay = undefined;
  timer = setTimeout(refresh, 200);
});
document.addEventListener('visibilitychange', () => {
  showFreshness();
  refresh();
});
showFreshness();
timer = setTimeout(refresh, PAUSE_MS);
setTimeout(probe, 2000);
`;
