// What changed since the job's earlier run.

const CHANGES = {
  rose: ["Rose", "whose share of the baskets rose"],
  fell: ["Fell", "whose share of the baskets fell"],
  appeared: ["New", "that are now in enough baskets to be listed, and were not before"],
  vanished: ["Gone", "that were in enough baskets to be listed, and are not now"],
};

const changedColumn = {
  title: "Item or pair",
  isName: true,
  show: (row) => [
    added(row.ids.map((id, place) => (items.has(id) ? itemLink(id) : isolated(row.names[place])))),
    chanceTag(row),
  ],
};

const CHANGE_COLUMNS = [
  changedColumn,
  figureColumn("count_a", "Before", "baskets in the earlier run", whole),
  figureColumn("count_b", "Now", "baskets in this run", whole),
  figureColumn("support_a", "Share before", "of all baskets then", percent),
  figureColumn("support_b", "Share now", "of all baskets now", percent),
];

function changeList(kind) {
  const { total, rows: columns } = data.changes[kind];
  const [rows, which] = [rowsOf(columns), CHANGES[kind][1]];
  if (!total) return paragraph(`There are no items or pairs ${which}.`);
  const held =
    total > rows.length
      ? `the first ${whole(rows.length)} of ${whole(total)}`
      : `${whole(total)} in all`;
  return [
    note(`Items and pairs ${which}, the greatest change first: ${held}.`),
    table(CHANGE_COLUMNS, rows),
    chanceNote(),
    rows.some((row) => row.count_a === null || row.count_b === null) &&
      note("A dash: that run did not count it."),
  ];
}

if (data.changes) {
  const list = element("div", {}, changeList("rose"));
  const titles = Object.fromEntries(
    Object.entries(CHANGES).map(([kind, [title]]) => [kind, title]),
  );
  fill(
    byId("change-list"),
    switches("Show", titles, (kind) => fill(list, changeList(kind))),
    list,
  );
}
