// Why a pair is among the findings, or is not.

/** Give the count of two frequent items, if the page holds it. */
function countOf(pair) {
  const [first, second] = pair.map((item) => item.id).sort((a, b) => a - b);
  const own = data.pairs.counts.by_first[first];
  return own?.counts[own.others.indexOf(second)];
}

function fate(pair) {
  const [item, other] = pair;
  if (item === other) return "That is the same item. Name another.";
  const isKin = item.category === other.id || other.category === item.id;
  const reason = isKin
    ? "an item is not paired with its own category"
    : pair.map((each) => whyUncounted(each, isolated(each.name))).find(Boolean);
  if (reason) return ["Never counted: ", reason, "."];
  const { others_at_most } = data.pairs.counts;
  const count = countOf(pair) ?? (others_at_most ? undefined : 0);
  if (count === undefined) {
    const verdict = others_at_most < run.min_count ? "Counted and rejected" : "Counted";
    return `${verdict}: they share at most ${some(others_at_most, "basket")}, and ${needed}. This page leaves out counts so low.`;
  }
  const shared = `they share ${some(count, "basket")}, and ${needed}.`;
  if (count < run.min_count)
    return `Counted and rejected, ${whole(run.min_count - count)} short: ${shared}`;
  return `Frequent enough: ${shared} The lists show only the strongest pairs.`;
}

function whyPart(item) {
  const matches = element("div", { className: "matches" });
  const answer = element("div", { id: "fate", role: "status" });
  const input = element("input", {
    id: "other",
    type: "search",
    dir: "auto",
    autocomplete: "off",
    spellcheck: false,
  });

  function show(chosen) {
    const found = search(input.value);
    const other = chosen ?? found.named;
    fill(matches, matchList(input.value, found.matches, other, choose));
    fill(
      answer,
      other && [
        paragraph(
          element("b", {}, isolated(item.name), " + ", isolated(other.name)),
          ". ",
          fate([item, other]),
        ),
        other !== item && note("For the SQL that recounts it: ", command("why", [item, other])),
      ],
    );
  }

  function choose(other) {
    input.value = other.name;
    show(other);
    input.focus();
  }

  input.oninput = () => show();
  onEnter(input, choose);
  const label = element("label", { htmlFor: "other" }, "Name the other item");
  return part("why", "Why is a pair with it missing?", label, input, matches, answer);
}
