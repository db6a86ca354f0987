// Numbers and names as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const withPlaces = (n) => formatter({ minimumFractionDigits: n, maximumFractionDigits: n });
const [whole, tenths, hundredths] = [0, 1, 2].map(withPlaces);
const twoDigits = formatter({ maximumSignificantDigits: 2 });
const share = formatter({
  style: "percent",
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

/** Only a share of exactly 1 reads "100%". */
const percent = (value) => (value ? share(value < 1 ? Math.min(value, 0.999) : value) : "0%");
const figure = (value) =>
  (Math.abs(value) >= 100 ? whole : Math.abs(value) >= 1 ? tenths : twoDigits)(value);
const ratio = (value) => (value >= 10 ? figure : value >= 0.1 ? hundredths : twoDigits)(value);
const times = (value) => `${ratio(value)}×`;
const some = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const graphemes = new Intl.Segmenter();
const LONGEST_NAME = 100;

function shortened(name) {
  if (name.length <= LONGEST_NAME) return name;
  const cut = graphemes.segment(name).containing(LONGEST_NAME).index;
  return `${name.slice(0, cut)}…`;
}
