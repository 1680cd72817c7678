export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f6f7; --card: #fff; --line: #e1e6e9; --text: #17222a; --muted: #5b6b76;
  --good: #0b7a64; --good-fill: #dff4ee; --bad: #b3261e; --bad-fill: #fdeceb;
  --unsure: #7a4b00; --unsure-fill: #fdf0d2;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1519; --card: #182026; --line: #2a353d; --text: #e4ebef; --muted: #96a6b1;
    --good: #5bd6b8; --good-fill: #12352e; --bad: #ff9c94; --bad-fill: #3b1c1b;
    --unsure: #f3c66b; --unsure-fill: #3a2d10;
  }
}
* { box-sizing: border-box; }
[hidden] { display: none; }
body {
  max-width: 70rem; margin: 0 auto; padding: 1.5rem 1rem;
  background: var(--page); color: var(--text); font: 14px/1.45 system-ui, sans-serif;
}
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: .25rem .75rem; margin-bottom: 1rem; }
h1 { margin: 0; font-size: 1.6rem; letter-spacing: -.02em; }
h2 { margin: 0 0 .5rem; font-size: 1rem; }
h3 { margin: .3rem 0 0; font-size: .9rem; }
p, dl, dd, ul { margin: 0; }
.muted, dt, th, label { color: var(--muted); }
#updated { margin-left: auto; font-variant-numeric: tabular-nums; }
.verdict { padding: .25rem .8rem; border-radius: 1rem; font-weight: 600; }
.sentence::first-letter { text-transform: uppercase; }
.good { background: var(--good-fill); color: var(--good); }
.bad { background: var(--bad-fill); color: var(--bad); }
.unsure { background: var(--unsure-fill); color: var(--unsure); }
.alarming { color: var(--bad); font-weight: 600; }
section, .figures div, .notice { padding: .85rem 1.1rem; border-radius: .6rem; }
section, .figures div { background: var(--card); border: 1px solid var(--line); }
section, .figures, .notice { margin-bottom: .75rem; }
.notice, #decoded, pre { overflow-wrap: anywhere; }
ul.notice { padding-left: 2rem; }
li + li { margin-top: .3rem; }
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
td:not(.numeric) { white-space: normal; }
td:where(:first-child, [data-label=Owners], [data-label=Address]) { min-width: 7rem; overflow-wrap: anywhere; }
td:where([data-label=Address]) { min-width: 9rem; }
tr > :first-child { padding-left: 0; }
tr > :last-child { padding-right: 0; }
.numeric { text-align: right; }
form { display: flex; flex-wrap: wrap; align-items: end; gap: .5rem .75rem; }
label { display: grid; flex: 1 1 10rem; gap: .15rem; font-size: .78rem; }
label:first-child { flex-grow: 4; }
input, button { height: 2.25rem; padding: 0 .7rem; border: 1px solid var(--line); border-radius: .4rem; }
input { width: 100%; background: var(--page); color: var(--text); font: 14px ui-monospace, monospace; }
button, .button {
  padding: 0 1.2rem; background: var(--good); color: var(--card); font: inherit; font-weight: 600; cursor: pointer;
}
.button { display: inline-block; border-radius: .4rem; line-height: 2.25rem; text-decoration: none; }
#decoded { display: grid; gap: .4rem; margin-top: .8rem; outline: none; }
#decoded dl { display: flex; flex-wrap: wrap; gap: .5rem 2rem; }
#decoded dt { font-size: .78rem; }
#decoded dd, code, pre { font-family: ui-monospace, monospace; }
pre { margin: 0; padding: .5rem .7rem; border-radius: .4rem; background: var(--page); white-space: pre-wrap; }
.prose { display: grid; gap: .5rem; }
.prose > h2, .prose > .notice { margin: 0; }
.heading { display: flex; flex-wrap: wrap; justify-content: space-between; align-items: center; gap: 0 1rem; }
.heading form { flex: 0 1 18rem; margin-bottom: .4rem; }
nav { display: flex; flex-wrap: wrap; gap: .25rem 1.25rem; margin-top: .6rem; }
nav span { margin-right: auto; }
a { color: var(--good); font-weight: 600; }
.notice a { color: inherit; }
.stale #summary, .stale #members, .stale #keyspace-list, .stale #callers { opacity: .55; }
@media (max-width: 62rem) {
  thead, td.none, .ring { display: none; }
  table, tbody { display: block; }
  tbody tr { display: flex; flex-wrap: wrap; gap: .2rem 1.1rem; padding: .55rem 0; border-top: 1px solid var(--line); }
  td, td.numeric {
    min-width: 0; padding: 0; border: 0; text-align: left; white-space: normal; overflow-wrap: anywhere;
  }
  td:first-child { flex-basis: 100%; }
  td + td::before {
    content: attr(data-label); display: block; color: var(--muted); font-size: .72rem; font-weight: 400;
  }
  #updated { margin-left: 0; }
  .figures { grid-template-columns: 1fr 1fr; }
  .figures dd { font-size: 1.2rem; }
  .heading form { flex-grow: 1; }
  input { font-size: 16px; }
}
`;
