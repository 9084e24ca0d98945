// Numbers as text, and text as elements. Nothing from the server is ever parsed as HTML.

const NOTHING = "–";
const threeDigits = new Intl.NumberFormat("en", {maximumSignificantDigits: 3});

function scaled(value, base, units) {
  if (!Number.isFinite(value)) return NOTHING;
  let power = 0;
  for (; value >= 999.5 && power < units.length - 1; power++) value /= base;
  return threeDigits.format(value < 1 ? value.toFixed(2) : value) + units[power];
}

export const count = value => scaled(value, 1000, ["", "k", "M", "G", "T"]);
export const size = value => scaled(value, 1024, [" B", " KB", " MB", " GB", " TB"]);
export const micros = value => scaled(value, 1000, [" µs", " ms", " s"]);
export const percent = share => Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : NOTHING;
export const clock = time => new Date(1000 * time).toLocaleTimeString("en-GB");

export function duration(seconds) {
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]]
    .find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

// Strings among the children become text nodes.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map(child => child ?? NOTHING));
  return made;
}

// Leaves the children that are unchanged alone, and with them any selection or focus.
export function update(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.tagName === "TR") update(old, [...child.children]);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}
