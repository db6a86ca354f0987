const PAGE_ROWS = 15;
const MAX_POINTS = 2000;
const INK = "#1f6f8b";
const PALE = "#b9cfd9";

const byId = (id) => document.getElementById(id);
const { names, items, baskets, levels, rules, network } = JSON.parse(byId("data").textContent);

const count = (value) => value.toLocaleString("en");
const percent = (share) => `${(100 * share).toPrecision(3)}%`;
const decimal = (places) => (value) =>
  Number.isNaN(value) ? "undefined" : value === Infinity ? "∞" : value.toFixed(places);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
// Plotly reads tags and entities in any text that it is given.
const literal = (text, most = 70) =>
  shortened(text, most).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

const sides = rules.sides.map((side) => side.map((item) => names[item]).join(" + "));
const sideAt = (name) => (rule) => sides[rules[name][rule]];
const numberAt = (name) => (rule) => Number(rules[name][rule] ?? NaN);
const columns = {
  If: { value: sideAt("antecedent") },
  Then: { value: sideAt("consequent") },
  Baskets: { value: numberAt("support_count"), format: count },
  Support: { value: (rule) => rules.support_count[rule] / baskets, format: percent },
  Confidence: { value: numberAt("confidence"), format: percent },
  Lift: { value: numberAt("lift"), format: decimal(2) },
  Leverage: { value: numberAt("leverage"), format: decimal(5) },
  Conviction: { value: numberAt("conviction"), format: decimal(2) },
};
const view = { matching: [], ordered: [], sort: "Lift", ascending: false, start: 0 };

function draw(id, traces, layout, displayModeBar = false) {
  const font = { family: "system-ui, sans-serif", size: 12, color: "#1d2733" };
  const config = {
    responsive: true,
    displaylogo: false,
    displayModeBar,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  return Plotly.react(id, traces, { font, showlegend: false, ...layout }, config);
}

function search() {
  const fold = (text) => text.trim().toLowerCase();
  const whole = fold(byId("search").value);
  const isName = names.some((name) => fold(name) === whole); // A name may hold a + itself.
  const searched = byId("side").value.split(" ").map((name) => rules[name]);
  view.matching = [...rules.lift.keys()];
  for (const term of (isName ? [whole] : whole.split("+").map(fold)).filter(Boolean)) {
    const fits = names.map((name, item) => fold(name).includes(term) || fold(items[item]) === term);
    const holds = rules.sides.map((side) => side.some((item) => fits[item]));
    view.matching = view.matching.filter((rule) => searched.some((side) => holds[side[rule]]));
  }
  sort();
  drawRules();
}

function sort() {
  const { value, format } = columns[view.sort];
  const keys = rules.lift.map((_, rule) => (format ? value(rule) : value(rule).toLowerCase()));
  const sign = view.ascending ? 1 : -1;
  const isUndefined = (rule) => Number.isNaN(keys[rule]);
  view.ordered = [...view.matching].sort(
    (a, b) =>
      isUndefined(a) - isUndefined(b) || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])),
  );
  for (const heading of byId("rules").tHead.rows[0].cells) {
    const order = view.ascending ? "ascending" : "descending";
    heading.setAttribute("aria-sort", heading.textContent === view.sort ? order : "none");
  }
  showPage(0);
}

function showPage(start) {
  const body = byId("rules").tBodies[0];
  const total = view.ordered.length;
  const end = Math.min(total, start + PAGE_ROWS);
  view.start = start;
  body.replaceChildren();
  for (const rule of view.ordered.slice(start, end)) {
    const row = body.insertRow();
    for (const { value, format } of Object.values(columns)) {
      const textContent = (format ?? String)(value(rule));
      Object.assign(row.insertCell(), { textContent, className: format ? "figure" : "" });
    }
  }
  byId("position").textContent = total
    ? `${count(start + 1)}–${count(end)} of ${count(total)}`
    : "No rules";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === total;
}

function addHeadings() {
  for (const [name, { format }] of Object.entries(columns)) {
    const heading = byId("rules").tHead.rows[0].appendChild(document.createElement("th"));
    const button = heading.appendChild(document.createElement("button"));
    heading.className = format ? "figure" : "";
    button.textContent = name;
    button.onclick = () => {
      view.ascending = view.sort === name ? !view.ascending : !format;
      view.sort = name;
      sort();
    };
  }
}

function drawRules() {
  const total = view.matching.length;
  const length = Math.min(total, MAX_POINTS);
  // Spread over the order of lift, and reversed so that the strongest are drawn on top.
  const shown = Array.from({ length }, (_, n) => view.matching[Math.floor((n * total) / length)]);
  shown.reverse();
  const of = (name) => shown.map(columns[name].value);
  const lifts = of("Lift");
  byId("plot-note").textContent =
    length < total
      ? `An even sample of ${count(length)} of the table's ${count(total)} rules. A search narrows both.`
      : `Each of the table's ${count(total)} rules is a point.`;
  const trace = {
    mode: "markers",
    x: of("Support"),
    y: of("Confidence"),
    text: shown.map(
      (rule) =>
        `${literal(columns.If.value(rule))}<br>→ ${literal(columns.Then.value(rule))}` +
        `<br>lift ${rules.lift[rule].toFixed(2)}`,
    ),
    hovertemplate: "%{text}, confidence %{y:.1%}, support %{x:.3~%}<extra></extra>",
    marker: {
      size: length > 500 ? 6 : 9,
      opacity: 0.8,
      color: lifts,
      // A few extreme lifts would otherwise leave all the rest one colour.
      cmin: lifts[0],
      cmax: lifts[Math.floor(0.98 * length)],
      colorscale: "Viridis",
      reversescale: true,
      colorbar: { title: { text: "lift" }, thickness: 10, outlinewidth: 0 },
    },
  };
  const layout = {
    margin: { l: 55, r: 0, t: 10, b: 45 },
    xaxis: { title: { text: "support" }, type: "log", tickformat: ".2~p", dtick: "D2" },
    yaxis: { title: { text: "confidence" }, tickformat: ".3~p" },
  };
  draw("plot", [trace], layout, "hover");
}

async function drawNetwork() {
  const { nodes, links, n_pairs } = network;
  byId("network-note").textContent = links.length
    ? `${count(links.length)} of ${count(n_pairs)} frequent pairs, the most above chance. Click an item for its rules.`
    : "No frequent pair occurs more often than chance would have it.";
  if (!links.length) return;
  // A ring with even steps in height, so that no two labels meet.
  const half = Math.ceil(nodes.length / 2);
  const places = new Map(
    nodes.map(([item], n) => {
      const side = n % 2 ? 1 : -1;
      const y = 1 - (2 * Math.floor(n / 2) + 1) / half;
      return [item, { x: side * Math.sqrt(1 - y * y), y }];
    }),
  );
  const along = (axis, ids) => ids.map((item) => places.get(item)[axis]);
  const middle = (axis) =>
    links.map(([a, b]) => (places.get(a)[axis] + places.get(b)[axis]) / 2);
  const mostShared = Math.max(...links.map((link) => link[2]));
  const mostSold = Math.max(...nodes.map((node) => node[1]));
  const ids = nodes.map(([item]) => item);
  const lines = links.map(([a, b, shared]) => ({
    mode: "lines",
    x: along("x", [a, b]),
    y: along("y", [a, b]),
    line: { color: INK, width: 0.5 + (4 * shared) / mostShared },
    opacity: 0.3,
    hoverinfo: "skip",
  }));
  const linkNotes = {
    mode: "markers",
    x: middle("x"),
    y: middle("y"),
    marker: { color: PALE, opacity: 0 },
    hoverinfo: "text",
    hovertext: links.map(
      ([a, b, shared, lift]) =>
        `${literal(names[a])} + ${literal(names[b])}<br>${count(shared)} baskets, lift ${lift.toFixed(2)}`,
    ),
  };
  const dots = {
    mode: "markers+text",
    x: along("x", ids),
    y: along("y", ids),
    customdata: ids,
    text: ids.map((item) => literal(names[item], 22)),
    textposition: along("x", ids).map((x) => (x > 0 ? "middle right" : "middle left")),
    cliponaxis: false,
    marker: { color: INK, opacity: 1, size: nodes.map(([, n]) => 5 + 13 * Math.sqrt(n / mostSold)) },
    hoverinfo: "text",
    hovertext: nodes.map(([item, n]) => `${literal(names[item])}<br>${count(n)} baskets`),
  };
  const axis = { visible: false, fixedrange: true, range: [-1.03, 1.03] };
  const layout = { margin: { l: 140, r: 140, t: 5, b: 5 }, xaxis: axis, yaxis: { ...axis } };
  const chart = await draw("network", [...lines, linkNotes, dots], layout);
  chart.on("plotly_click", ({ points: [{ customdata: item }] }) => {
    if (item === undefined) return;
    byId("search").value = names[item];
    search();
  });
}

function drawFunnel() {
  const bars = (name, place, color) => ({
    type: "bar",
    name,
    x: levels.map((level) => level[0]),
    y: levels.map((level) => level[place]),
    marker: { color },
    texttemplate: "%{y:,}",
    textposition: "outside",
    cliponaxis: false,
    hovertemplate: "level %{x}: %{y:,}",
  });
  const most = Math.max(1, ...levels.map((level) => level[1]));
  draw("funnel", [bars("candidates", 1, PALE), bars("frequent", 2, INK)], {
    height: 250,
    margin: { l: 50, r: 0, t: 10, b: 40 },
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: { title: { text: "level" }, dtick: 1, fixedrange: true },
    yaxis: { type: "log", dtick: 1, range: [-0.3, Math.log10(most) + 0.4], fixedrange: true },
  });
}

let typing;
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 150);
};
byId("side").onchange = search;
byId("previous").onclick = () => showPage(view.start - PAGE_ROWS);
byId("next").onclick = () => showPage(view.start + PAGE_ROWS);
addHeadings();
search();
drawNetwork();
drawFunnel();
