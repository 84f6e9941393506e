// Small helpers for the page. Text only ever goes in as text, and never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fromTemplate(id) {
  return document.importNode($(id).content.firstElementChild, true);
}

export function say(status, text, {bad = false} = {}) {
  status.textContent = text;
  status.classList.toggle("bad", bad);
}

export function counted(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

// All are measured before any is changed, so that the browser lays the page out only once.
export function fitToText(fields) {
  const top = scrollY;
  for (const field of fields) field.style.height = "auto";
  const heights = fields.map((field) => field.scrollHeight + field.offsetHeight - field.clientHeight);
  fields.forEach((field, index) => (field.style.height = `${heights[index]}px`));
  if (scrollY !== top) scrollTo({top});
}

export function reveal(node) {
  node.scrollIntoView({block: "nearest"});
}

// Makes a change that may let the node grow. The page scrolls only if the node was in view before.
export function keepingInView(node, change) {
  const {top, bottom, height} = node.getBoundingClientRect();
  change();
  const wasInView = top >= 0 && bottom <= innerHeight + 1;
  if (wasInView && node.getBoundingClientRect().height > height) reveal(node);
}

// Gives whether it worked. Browsers have the clipboard API only on https and on localhost.
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const focused = document.activeElement;
    const holder = element("textarea", {value: text, readOnly: true, className: "unseen"});
    $("copy").after(holder);
    holder.select();
    const worked = document.execCommand("copy");
    holder.remove();
    focused.focus();
    return worked;
  }
}
