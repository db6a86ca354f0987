// The search box and the chosen item. The browser's history holds both, so Back restores both.

let shown = {};

function showChoice({ typed, id }) {
  const item = items.get(id);
  const hasNoChoice = !item && folded(typed) !== "";
  if (byId("search").value !== typed) byId("search").value = typed;
  fill(byId("matches"), matchList(typed, search(typed).matches, item, choose));
  if (id !== shown.id || hasNoChoice !== shown.hasNoChoice) {
    fill(byId("item"), item && [itemParts(item), whyPart(item)]);
    fill(byId("rules"), !hasNoChoice && rulesPart(item));
  }
  shown = { typed, id, hasNoChoice };
}

function remember(state, isStep) {
  history[isStep ? "pushState" : "replaceState"](state, "");
  showChoice(state);
}

function choose(item) {
  remember({ typed: item.name, id: item.id }, item.id !== shown.id && !shown.hasNoChoice);
  byId("item").firstChild.focus({ preventScroll: true });
  byId("choice").scrollIntoView();
}

byId("search").oninput = ({ target: { value: typed } }) => {
  // A search is one step of the history, however many keys it takes.
  remember({ typed, id: search(typed).named?.id, isTyped: true }, !history.state?.isTyped);
};
onEnter(byId("search"), choose);

document.onclick = (event) => {
  const link = event.target.closest("a[data-item]");
  if (!link) return;
  event.preventDefault();
  choose(items.get(Number(link.dataset.item)));
};

// A jump to a part of the page is a step with no state of its own.
onpopstate = () =>
  history.state ? showChoice(history.state) : remember({ typed: shown.typed, id: shown.id });
remember(history.state ?? { typed: "" });
