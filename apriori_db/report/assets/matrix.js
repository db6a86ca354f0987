// A triangle of squares, one for each pair. A name stands at the end of its row, above its column.

const SHADES = [
  [0.5, "far-below", "under 0.5"],
  [0.8, "below", "0.5 to 0.8"],
  [1.25, "near", "about 1"],
  [2, "above", "1.25 to 2"],
  [5, "well-above", "2 to 5"],
  [Infinity, "far-above", "5 or more"],
];

function showMatrix({ of_categories, items: ids, cells: columns }) {
  const cells = rowsOf(columns);
  const readout = element(
    "p",
    { id: "readout", role: "status" },
    "Point at a square, or tap it, for its figures.",
  );

  function square(cell) {
    const pair = [cell.item, cell.other].map((id) => items.get(id));
    const figures =
      `${some(cell.support_count, "basket")} with both, where chance would give ` +
      `${figure(cell.expected_count)}: a lift of ${ratio(cell.lift)}.`;
    const tell = ({ currentTarget }) => {
      for (const each of byId("matrix").querySelectorAll("button"))
        each.ariaCurrent = each === currentTarget;
      fill(
        readout,
        element("b", {}, added(pair.map((item) => isolated(item.name)))),
        ": ",
        figures,
      );
    };
    const properties = {
      className: SHADES.find(([below]) => cell.lift < below)[1],
      ariaLabel: `${pair.map((item) => item.name).join(" + ")}: ${figures}`,
      onmouseenter: tell,
      onfocus: tell,
      onclick: tell,
    };
    const short =
      cell.lift >= 999.5
        ? `${whole(cell.lift / 1000)}k`
        : (cell.lift >= 9.95 ? whole : tenths)(cell.lift);
    return element("button", properties, short);
  }

  const row = (id) =>
    element(
      "div",
      { className: "row" },
      cells.filter((cell) => cell.other === id).map(square),
      itemLink(id),
    );
  fill(
    byId("matrix"),
    element(
      "h2",
      {},
      of_categories ? "How the leading categories mix" : "How the leading items mix",
    ),
    note(
      "Each square is a pair: the name at the end of its row, and the name at the top of its column. ",
      "Its number is their lift: how many times as often as by chance they share a basket.",
    ),
    element("div", { className: "triangle" }, ids.map(row)),
    readout,
    element(
      "div",
      { className: "legend note" },
      SHADES.map(([, shade, words]) => element("span", { className: `key ${shade}` }, words)),
    ),
  );
  byId("matrix").hidden = false;
}

if (data.pairs?.matrix.items.length > 1) showMatrix(data.pairs.matrix);
