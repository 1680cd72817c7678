import { hash } from 'node:crypto';

/**
 * The members get these colours in turn.
 * Each differs clearly from its neighbours, on the light and the dark background.
 */
export const COLOURS = ['#14a085', '#4f7df0', '#e69f28', '#a368e0', '#3fb4dc', '#e0709a', '#8aab32'];

export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f6f7; --card: #fff; --line: #e1e6e9; --text: #17222a; --muted: #5b6b76;
  --good: #0b7a64; --good-fill: #dff4ee; --bad: #b3261e; --bad-fill: #fdeceb;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1519; --card: #182026; --line: #2a353d; --text: #e4ebef; --muted: #96a6b1;
    --good: #5bd6b8; --good-fill: #12352e; --bad: #ff9c94; --bad-fill: #3b1c1b;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 70rem; margin: 0 auto; padding: 1.5rem 1rem;
  background: var(--page); color: var(--text); font: 14px/1.45 system-ui, sans-serif;
}
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: .25rem .75rem; margin-bottom: 1rem; }
h1 { margin: 0; font-size: 1.6rem; letter-spacing: -.02em; }
h2 { margin: 0 0 .5rem; font-size: 1rem; }
p, dl, dd, ul { margin: 0; }
.muted, dt, th, label { color: var(--muted); }
.verdict { margin-left: auto; padding: .25rem .8rem; border-radius: 1rem; font-weight: 600; }
.verdict::first-letter { text-transform: uppercase; }
.good { background: var(--good-fill); color: var(--good); }
.bad { background: var(--bad-fill); color: var(--bad); }
.alarming { color: var(--bad); font-weight: 600; }
section, .figures div, .notice { padding: .85rem 1.1rem; border-radius: .6rem; }
section, .figures div { background: var(--card); border: 1px solid var(--line); }
section, .figures, .notice { margin-bottom: .75rem; }
.notice, #decoded { overflow-wrap: anywhere; }
ul.notice { padding-left: 2rem; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)); gap: .75rem; }
.figures dd { font-size: 1.5rem; font-weight: 600; }
.beside { display: flex; flex-wrap: wrap; justify-content: center; align-items: flex-start; gap: 1rem 1.5rem; }
.scrolls { flex: 1 1 30rem; min-width: 0; overflow-x: auto; }
.ring { width: 9.5rem; height: 9.5rem; }
.ring circle { fill: none; stroke-width: 14; }
.ring text { fill: var(--muted); font-size: 8px; text-anchor: middle; }
.ring .count { fill: var(--text); font-size: 20px; font-weight: 600; }
.swatch { width: .7rem; height: .7rem; margin-right: .5rem; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .42rem .6rem; text-align: left; white-space: nowrap; }
th { font-size: .78rem; font-weight: 500; }
td { border-top: 1px solid var(--line); }
td:first-child { font-weight: 600; }
tr > :first-child { padding-left: 0; }
tr > :last-child { padding-right: 0; }
.numeric { text-align: right; }
form { display: flex; flex-wrap: wrap; align-items: end; gap: .5rem .75rem; }
label { display: grid; flex: 1 1 10rem; gap: .15rem; font-size: .78rem; }
label:first-child { flex-grow: 4; }
input, button { height: 2.25rem; padding: 0 .7rem; border: 1px solid var(--line); border-radius: .4rem; }
input { width: 100%; background: var(--page); color: var(--text); font: 14px ui-monospace, monospace; }
button { padding: 0 1.2rem; background: var(--good); color: var(--card); font: inherit; font-weight: 600; cursor: pointer; }
#decoded { display: flex; flex-wrap: wrap; gap: .5rem 2rem; margin-top: .8rem; }
#decoded dt { font-size: .78rem; }
#decoded dd { font-family: ui-monospace, monospace; }
`;

/** Keeps the page fresh without touching the form. A slow status is asked for less often. */
export const SCRIPT = `
async function refresh() {
  const startMs = performance.now();
  if (!document.hidden) {
    const live = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(30000) })
      .then((response) => response.text())
      .then((text) => new DOMParser().parseFromString(text, 'text/html').getElementById('live'))
      .catch(() => null);
    document.getElementById('stale').hidden = live !== null;
    if (live && getSelection().isCollapsed) document.getElementById('live').replaceWith(live);
  }
  setTimeout(refresh, Math.min(60000, Math.max(5000, 10 * (performance.now() - startMs))));
}
setTimeout(refresh, 5000);
`;

const only = (source: string): string => `'sha256-${hash('sha256', source, 'base64')}'`;

export const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `style-src ${only(STYLE)}`,
  `script-src ${only(SCRIPT)}`,
  'img-src data:',
  "connect-src 'self'",
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join('; ');
