// Finding items by what people type.

const MOST_MATCHES = 12;
const sameLetter = new Intl.Collator("en", { sensitivity: "base" }).compare;
const PLAIN_LETTERS = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AE", "OE", "SS"];
const plainLetters = new Map();

/** Some letters, such as Ø and Ł, have an accent that does not come off. */
function plainLetter(letter) {
  if (!plainLetters.has(letter)) {
    plainLetters.set(letter, PLAIN_LETTERS.find((plain) => !sameLetter(plain, letter)) ?? letter);
  }
  return plainLetters.get(letter);
}

const folded = (text) =>
  text
    .replace(/[‘’‛ʼʻ`´′]/g, "'")
    .normalize("NFKD")
    .replace(/\p{Diacritic}(?<=\p{Mark})/gu, "")
    .toUpperCase()
    .replace(/[^\0-\x7f]/gu, plainLetter)
    .replace(/\s+/g, " ")
    .trim();

/** Give the items that fit, the best-sellers first, and the one that is named in full, if any. */
function search(typed) {
  const wanted = folded(typed);
  if (!wanted) return { matches: [] };
  const words = wanted.split(" ");
  const isNamed = (item) => item.foldedName === wanted || item.foldedKey === wanted;
  const matches = [];
  for (const item of items.values()) {
    item.foldedName ??= folded(item.name);
    item.foldedKey ??= item.key === null ? item.foldedName : folded(item.key);
    if (isNamed(item) || words.every((word) => item.foldedName.includes(word))) matches.push(item);
  }
  matches.sort((a, b) => isNamed(b) - isNamed(a) || b.count - a.count || byName(a.name, b.name));
  const named = matches.filter(isNamed);
  const toTheLetter = named.filter((item) => [item.name, item.key].includes(typed.trim()));
  return { matches, named: [named, toTheLetter].find((found) => found.length === 1)?.[0] };
}

/** Offer the matches of a search, but for the one that is chosen already. */
function matchList(typed, matches, chosen, onChoice) {
  if (!folded(typed)) return [];
  if (!matches.length) return unknownName(typed);
  const others = matches.filter((item) => item !== chosen);
  const nMore = others.length - MOST_MATCHES;
  return [
    others.length && element("span", { className: "note" }, chosen ? "Or:" : "Choose one:"),
    others
      .slice(0, MOST_MATCHES)
      .map((item) => element("button", { onclick: () => onChoice(item) }, nameOf(item))),
    nMore > 0 &&
      element("span", { className: "note" }, `and ${whole(nMore)} more; type more of the name.`),
  ];
}

function unknownName(typed) {
  const name = ["“", isolated(typed.trim()), "”"];
  if (items.size === run.n_items) {
    return paragraph("No item of this run has ", name, " in its name. Try a part of it.");
  }
  return paragraph(
    `None of the ${whole(items.size)} best-selling items has `,
    name,
    " in its name. ",
    `This page leaves out the other ${whole(run.n_items - items.size)}. To list every item: `,
    command("candidates --level 1 --format csv"),
  );
}

/** Let Enter take the item that is named in full, or else the first match. */
function onEnter(input, onChoice) {
  input.onkeydown = ({ key, isComposing }) => {
    if (key !== "Enter" || isComposing) return;
    const { named, matches } = search(input.value);
    if (matches.length) onChoice(named ?? matches[0]);
  };
}
