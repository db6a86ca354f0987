// What Python worked out, and the ways to refer to it.

const data = JSON.parse(byId("data").textContent);
const { run } = data;

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, row) => {
    const record = {};
    for (const name of names) record[name] = columns[name][row];
    return record;
  });
}

const items = new Map(rowsOf(data.items).map((item) => [item.id, item]));
for (const item of items.values()) item.word ??= item.key ?? item.name;
const rowsAbout = (item, columns) => rowsOf(columns).filter((row) => row.item === item.id);

const nameOf = (item) => [isolated(item.name), item.is_category && tag("category")];

/** A link that chooses an item, wherever it stands. */
function itemLink(id) {
  const link = element("a", { href: "#item" }, nameOf(items.get(id)));
  link.dataset.item = id;
  return link;
}

/** A command on this ledger. The items that it `names` come last, where a dash is no option. */
function ledgerCommand(words, names = []) {
  const last = names.length ? ["--", ...names.map((item) => item.word)] : [];
  const line = ["apriori-db", words, run.ledger_flags, ...last].join(" ");
  return element("code", { className: "command" }, line);
}

const command = (words, names) => ledgerCommand(`${words} --run ${run.id}`, names);

/** A command that mines this run's baskets in another way: the stored ones, if there are any. */
const miningCommand = (flags) =>
  run.dataset ? ledgerCommand(`mine --dataset ${run.dataset} ${flags}`) : command(`rerun ${flags}`);

const threshold = `${whole(run.min_count)} or more baskets`;
const needed = `a pair needs ${whole(run.min_count)}`;

/** Say why the run counted no pair with an item, unless it did. */
function whyUncounted(item, name = "it") {
  if (item.count < 0) return [name, " was left out by --exclude"];
  if (run.max_size === 1) return "this run counted single items only";
  const isRare = item.count < run.min_count;
  return isRare && [name, ` is in only ${some(item.count, "basket")}, and ${needed}`];
}
