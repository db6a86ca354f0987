// Building the page. A string only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter(Boolean);
const fill = (parent, ...children) => parent.replaceChildren(...present(children));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, children);
  return made;
}

const paragraph = (...children) => element("p", {}, children);
const note = (...children) => element("p", { className: "note" }, children);
const tag = (text, kind = "") => [" ", element("small", { className: `tag ${kind}` }, text)];
const added = (parts) => parts.map((part, place) => [place && " + ", part]);
const stacked = (parts) => added(parts).map((line) => element("span", { className: "line" }, line));
/** A name that is written from the right cannot reorder what stands beside it. */
const isolated = (name) => element("bdi", {}, shortened(name));

/** Buttons of which one is pressed, at first the first. `options` has the words for each value. */
function switches(label, options, onChoice) {
  const buttons = Object.entries(options).map(([value, words], place) => {
    const onclick = ({ currentTarget }) => {
      for (const button of buttons) button.ariaPressed = button === currentTarget;
      onChoice(value);
    };
    return element("button", { ariaPressed: place === 0, onclick }, words);
  });
  const properties = { className: "switches", role: "group", ariaLabel: label };
  return element("div", properties, element("span", { className: "note" }, label), buttons);
}
