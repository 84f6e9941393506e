// One sentence of the translation, which a person can edit, and save or approve as a correction.

import {element, fitToText, fromTemplate, keepingInView, say} from "./dom.js";
import {explained, post, settings} from "./server.js";

// The attributes of a text in this language. With dir="auto", a Latin name at its start would turn Arabic around.
export function writtenIn(tag) {
  return {lang: tag, dir: settings.rightToLeft.includes(tag) ? "rtl" : "auto"};
}

export class Sentence {
  #details;
  #direction;
  #onChange;
  // The text that would not be missed: at first the model's, and then what was saved or, failing that, copied.
  #kept;
  #isSaved = false;
  #isSaving = false;

  // `details` are a sentence's or a segment's, from /translate.
  constructor(details, direction, number, onChange) {
    this.#details = details;
    this.#direction = direction;
    this.#onChange = onChange;
    this.node = fromTemplate("sentence");
    this.field = this.node.querySelector("textarea");
    this.button = this.node.querySelector("button");
    this.status = this.node.querySelector("[role=status]");
    this.warnings = this.node.querySelector(".warnings");

    const original = this.node.querySelector(".original");
    Object.assign(original, {id: `original-${number}`, textContent: details.source}, writtenIn(direction.source));
    Object.assign(this.field, {value: details.text}, writtenIn(direction.target));
    this.#kept = this.text;
    this.warnings.id = `warnings-${number}`;
    this.warnings.append(...details.warnings.map(warningItem));
    this.field.setAttribute("aria-label", `Translation of sentence ${number}`);
    this.field.setAttribute("aria-describedby", `${this.warnings.id} ${original.id}`);
    this.button.setAttribute("aria-describedby", original.id);

    this.button.onclick = () => this.save();
    this.field.oninput = () => {
      fitToText([this.field]);
      this.#show();
      onChange();
    };
    this.field.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !this.button.hidden) this.save();
    };
    this.#show();
  }

  get text() {
    return this.field.value;
  }

  get isUnsaved() {
    return this.text !== this.#kept;
  }

  get needsALook() {
    return this.#details.needs_a_look && !this.#isSaved;
  }

  wasCopied() {
    if (settings.suggestions) return;
    this.#kept = this.text;
    this.#show();
  }

  async save() {
    if (this.#isSaving) return;
    const text = this.text;
    if (!text.trim()) return say(this.status, "Not saved. Write the translation first.", {bad: true});
    this.#isSaving = true;
    say(this.status, "Saving…");
    try {
      await post("suggest", {q: this.#details.source, s: text, ...this.#direction});
      this.#kept = text;
      this.#isSaved = true;
      this.#show();
    } catch (error) {
      keepingInView(this.status, () => say(this.status, `Not saved. ${explained(error)}`, {bad: true}));
    }
    this.#isSaving = false;
    this.#onChange();
  }

  #show() {
    const isDone = !this.isUnsaved && (this.#isSaved || (this.#details.made_by !== "model" && !this.needsALook));
    if (isDone && document.activeElement === this.button) this.field.focus();
    this.node.classList.toggle("doubtful", this.needsALook);
    this.warnings.hidden = !this.needsALook;
    this.button.hidden = !settings.suggestions || isDone;
    this.button.textContent = this.isUnsaved ? "Save correction" : "Approve";
    this.button.classList.toggle("main", this.isUnsaved);
    // A screen reader would read the status again at each key.
    if (this.status.textContent !== this.#state) say(this.status, this.#state);
  }

  get #state() {
    if (this.isUnsaved) return settings.suggestions ? "Edited, and not saved yet" : "Edited";
    if (this.#isSaved) return "✓ Saved as your translation";
    return this.#details.made_by === "memory" ? "From the memory" : "";
  }
}

function warningItem({finding, words, remedy}) {
  const quoted = words.flatMap((each) => [", ", element("q", {}, element("bdi", {}, each))]).slice(1);
  const found = words.length ? [`${finding}: `, ...quoted] : [`${finding}.`];
  return element("li", {}, element("strong", {}, "Check. "), ...found, element("p", {}, remedy));
}
