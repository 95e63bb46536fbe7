#include "libverify/report/page.h"

namespace msverify {

const std::string_view kPageStyle = R"css(
:root { color-scheme: light; --line: #d9dde3; --dim: #566070; --mono: ui-monospace, Menlo, Consolas, monospace; }
.pass { --ink: #166534; --wash: #dcfce7; }
.fail { --ink: #b91c1c; --wash: #fecaca; }
.undecided { --ink: #854d0e; --wash: #fef08a; }
.error { --ink: #6b21a8; --wash: #e9d5ff; }
.suspect { --ink: #c2410c; --wash: #fff1e6; }
.inherits { --ink: #0f766e; --wash: #f0fdfa; }
.unjudged { --ink: #6b7280; --wash: #ffffff; }
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0 auto; padding: 20px 24px 60px; max-width: 1320px; color: #16202c; background: #f7f8fa;
       font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
header { padding: 16px 20px; border: 1px solid var(--line); border-left: 8px solid var(--ink); border-radius: 8px;
         background: #fff; }
h1 { margin: 0; font-size: 22px; font-weight: 500; }
h1 b { margin-right: 10px; color: var(--ink); font-size: 28px; }
h2 { margin: 26px 0 8px; font-size: 17px; }
h3 { margin: 8px 0 2px; font-size: 14px; }
h3 small, .note, header p { color: var(--dim); font-size: 13px; font-weight: 400; }
p { margin: 4px 0; }
a { color: #1d4ed8; text-decoration: none; }
a:hover { text-decoration: underline; }
.shares { display: flex; gap: 2px; margin: 10px 0; }
.shares i { min-width: 4px; height: 8px; border-radius: 2px; background: var(--ink); }
.badge { padding: 1px 8px; border-radius: 9px; color: var(--ink); background: var(--wash); font-size: 12px;
         font-weight: 600; white-space: nowrap; }
.case { margin: 8px 0; border: 1px solid var(--line); border-radius: 8px; background: #fff; }
.case > summary { padding: 9px 14px; cursor: pointer; }
.case > div { padding: 0 14px 14px; }
.pattern { padding: 6px 10px; border-radius: 6px; background: #fff7ed; font-weight: 600; }
pre { margin: 8px 0; padding: 9px 12px; border-radius: 6px; background: #f1f3f6; font: 12px/1.5 var(--mono);
      white-space: pre-wrap; }
pre.repeat { color: #f1f5f9; background: #1e293b; user-select: all; }
.panes { display: flex; flex-wrap: wrap; gap: 0 24px; }
.panes > div { flex: 1 1 auto; min-width: 0; }
.panes > .tensors { flex: 1 1 770px; }
.graph { max-height: 560px; overflow: auto; border: 1px solid var(--line); border-radius: 6px; }
.graph svg { display: block; margin: auto; }
.graph.fitted svg { width: auto; max-width: 100%; height: auto; max-height: 556px; }
.graph g rect { fill: var(--wash); stroke: var(--ink); }
.graph .fail rect { stroke-width: 3; }
.graph .suspect rect, .graph .inherits rect { stroke-dasharray: 5 3; }
.key { color: var(--dim); font-size: 12px; }
.key i { display: inline-block; width: 13px; height: 13px; margin: 0 4px -2px 10px; border: 1px solid var(--ink);
         border-radius: 3px; background: var(--wash); }
.key .suspect, .key .inherits { border-style: dashed; }
.figures { display: flex; flex-wrap: wrap; gap: 4px 28px; margin: 6px 0 12px; }
.figures > div { display: flex; flex: 1 1 260px; flex-wrap: wrap; gap: 0 20px; align-content: start; }
.figures .key i { margin: 0 3px -2px 0; border-color: var(--line); }
figure { max-width: 100%; margin: 0; }
figure svg { max-width: 100%; fill: var(--dim); font-size: 11px; }
figcaption { color: var(--dim); font-size: 12px; font-weight: 600; }
.map svg { shape-rendering: crispEdges; }
.right { fill: #4ade80; }
.wrong { fill: #dc2626; }
.rule { stroke: #e5e7eb; }
.limit { stroke: #16202c; stroke-dasharray: 4 3; }
.shade0 { --wash: #eef2f6; stroke: var(--line); }
.shade1 { --wash: #fca5a5; }
.shade2 { --wash: #f87171; }
.shade3 { --wash: #dc2626; }
.shade4 { --wash: #991b1b; }
.map [class^=shade] { fill: var(--wash); }
.table > div { max-height: 480px; overflow: auto; border: 1px solid var(--line); border-radius: 8px; background: #fff; }
.table input { width: 280px; max-width: 100%; margin: 0 10px 6px 0; padding: 5px 9px; border: 1px solid var(--line);
               border-radius: 6px; font: inherit; }
table { width: 100%; min-width: 1000px; border-collapse: collapse; table-layout: fixed; font-size: 13px; }
th { position: sticky; top: 0; background: #eef1f5; text-align: left; }
th, td { padding: 5px 10px; vertical-align: top; }
td { border-top: 1px solid #eef1f5; }
tbody tr:hover { background: #f7f9fc; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
button { padding: 0; border: 0; color: #1d4ed8; background: none; font: inherit; cursor: pointer; }
th button { width: 100%; color: inherit; text-align: inherit; white-space: nowrap; }
th[aria-sort=ascending] button::after { content: " \25B2"; font-size: 9px; }
th[aria-sort=descending] button::after { content: " \25BC"; font-size: 9px; }
)css";

// The page can be read without it. It never makes markup of text.
const std::string_view kPageScript = R"js(
"use strict";
const collator = new Intl.Collator("en", {numeric: true});

function setUpTable(section) {
  const body = section.querySelector("tbody"), filter = section.querySelector("input");
  const more = section.querySelector(".more"), heads = [...section.querySelectorAll("th")];
  const all = [...body.rows];
  let rows = all, limit = all.filter(row => !row.hidden).length;
  function show() {
    const wanted = filter.value.toLowerCase();
    let found = 0;
    for (const row of rows) {
      row.words ??= [...row.cells].map(cell => cell.textContent).join(" ").toLowerCase();
      row.hidden = !row.words.includes(wanted) || ++found > limit;
    }
    more.hidden = found <= limit;
    more.textContent = `The first ${limit} are shown. Show all ${found}`;
  }
  heads.forEach((head, column) => head.onclick = () => {
    const isNumber = "numeric" in head.dataset, before = head.getAttribute("aria-sort");
    const descends = before ? before === "ascending" : isNumber;
    const compare = isNumber ? (a, b) => (a > b) - (a < b) : collator.compare;
    const keyOf = cell => isNumber ? Number((cell.dataset.key ?? cell.textContent) || -1) : cell.textContent;
    rows = all.map(row => [keyOf(row.cells[column]), row])
              .sort(([a], [b]) => descends ? compare(b, a) : compare(a, b)).map(([, row]) => row);
    for (const other of heads) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", descends ? "descending" : "ascending");
    body.replaceChildren();
    for (const row of rows) body.append(row);
    show();
    section.querySelector("div").scrollTop = 0;
  });
  filter.hidden = all.length <= 10;
  filter.oninput = show;
  more.onclick = () => { limit = Infinity; show(); };
  show();
}

function centre(graph) {
  const node = graph.querySelector(".fail") ?? graph.querySelector(".undecided, .error, g");
  if (!node) return;
  const inner = node.getBoundingClientRect(), outer = graph.getBoundingClientRect();
  graph.scrollBy(inner.x + inner.width / 2 - outer.x - outer.width / 2,
                 inner.y + inner.height / 2 - outer.y - outer.height / 2);
}

// A graph that is only a little too large starts whole; any other starts at its first wrong node.
function setUpGraph(card) {
  const graph = card.querySelector(".graph"), zoom = card.querySelector(".zoom");
  if (!graph || !card.open || zoom.onclick) return;
  const excess = Math.max(graph.scrollWidth / graph.clientWidth, graph.scrollHeight / graph.clientHeight);
  function fit(isFitted) {
    graph.classList.toggle("fitted", isFitted);
    zoom.textContent = isFitted ? "Show at full size" : "Show the whole graph";
    centre(graph);
  }
  zoom.hidden = excess <= 1;
  zoom.onclick = () => fit(!graph.classList.contains("fitted"));
  fit(excess < 1.5);
}

function openCase(hash) {
  const card = document.getElementById(hash.slice(1));
  if (!card) return;
  card.hidden = false;
  card.open = true;
  card.scrollIntoView();
}

document.querySelectorAll(".table").forEach(setUpTable);
document.querySelectorAll(".case[open]").forEach(setUpGraph);
document.addEventListener("toggle", event => setUpGraph(event.target), true);
document.addEventListener("click", event => event.target.hash && openCase(event.target.hash));
openCase(location.hash);
)js";

}  // namespace msverify
