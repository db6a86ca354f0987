// A table in pages. A column has a `title`, a `hint` that explains it, and `show` for its cells.
// One with `compare` can be sorted by, and one that `isName` takes a whole line on a phone.

const PAGE_ROWS = 10;

function table(wantedColumns, rows, { isSortable = false } = {}) {
  const columns = present(wantedColumns);
  const body = element("tbody");
  const position = element("span", { className: "note", role: "status" });
  const previous = element("button", { onclick: () => turn(-1) }, "Previous");
  const next = element("button", { onclick: () => turn(1) }, "Next");
  const headings = columns.map(heading);
  const head = element("thead", {}, element("tr", {}, headings));
  let ordered = rows;
  let start = 0;

  function heading(column) {
    const title = isSortable
      ? element("button", { onclick: () => sortBy(column) }, column.title)
      : column.title;
    const hint = column.hint && element("small", {}, column.hint);
    return element("th", { className: kindOf(column) }, title, " ", hint);
  }

  function sortBy(column) {
    const own = headings[columns.indexOf(column)];
    const isAscending = own.ariaSort ? own.ariaSort === "descending" : column.isName;
    for (const each of headings) each.ariaSort = null;
    own.ariaSort = isAscending ? "ascending" : "descending";
    ordered = rows.toSorted((a, b) => (isAscending ? 1 : -1) * column.compare(a, b));
    showFrom(0);
  }

  function turn(direction) {
    const first = start + direction * PAGE_ROWS;
    if (first < 0 || first >= rows.length) return;
    showFrom(first);
    // On a phone a page is taller than the screen, and its buttons are at its foot.
    if (body.getBoundingClientRect().top < 0) body.scrollIntoView();
  }

  function line(row) {
    const cells = columns.map((column) => cell(column, row));
    return element("tr", {}, cells);
  }

  function showFrom(first) {
    start = first;
    const shown = ordered.slice(start, start + PAGE_ROWS);
    fill(body, shown.map(line));
    fill(position, `${whole(start + 1)}–${whole(start + shown.length)} of ${whole(rows.length)}`);
    // A button that is really disabled would drop the keyboard's place.
    previous.ariaDisabled = start === 0;
    next.ariaDisabled = start + PAGE_ROWS >= rows.length;
  }

  showFrom(0);
  return [
    element("table", { className: "findings" }, head, body),
    rows.length > PAGE_ROWS && element("div", { className: "pager" }, position, previous, next),
  ];
}

const kindOf = (column) => (column.isName ? "name" : "figure");

function cell(column, row) {
  const made = element("td", { className: kindOf(column) }, column.show(row));
  made.dataset.title = column.title;
  return made;
}
