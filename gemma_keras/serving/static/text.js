// Translating the text box. A new request takes the place of the last, whose rows the server then frees.

import {$, copy, counted, element, fitToText, keepingInView, reveal, say} from "./dom.js";
import {Sentence} from "./sentence.js";
import {chosenDirection, explained, post, settings} from "./server.js";

let running = new AbortController();
// The translation is its sentences, with the strings that stand between them.
let parts = [];
let translatedSource = "";

const sentences = () => parts.filter((part) => part instanceof Sentence);
const unsaved = () => sentences().filter((sentence) => sentence.isUnsaved);
const fitSentences = () => fitToText(sentences().map((sentence) => sentence.field));
const wholeTranslation = () => parts.map((part) => part.text ?? part).join("");

export const hasUnsavedEdits = () => unsaved().length > 0;

export function setUpText() {
  $("form").onsubmit = (event) => {
    event.preventDefault();
    translate();
  };
  $("source").onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
  };
  $("source").oninput = showOriginals;
  $("copy").onclick = copyTranslation;
  $("save-all").onclick = async () => {
    for (const sentence of unsaved()) await sentence.save();
    unsaved()[0]?.field.focus();
  };
  addEventListener("resize", fitSentences);
}

async function translate() {
  const q = $("source").value;
  if (!q.trim()) {
    $("source").focus();
    return tell("There is no text to translate. Type or paste one first.", {bad: true});
  }
  const edits = `Your edits to ${counted(unsaved().length, "sentence")}`;
  const question = `${edits} are not ${settings.suggestions ? "saved" : "copied"}. Discard them, and translate?`;
  if (hasUnsavedEdits() && !confirm(question)) return;

  running.abort();
  running = new AbortController();
  const {signal} = running;
  const direction = chosenDirection();
  setBusy(true);
  tell("Translating…");
  try {
    const {details} = await (await post("translate", {q, ...direction, details: 1}, signal)).json();
    keepingInView($("status"), () => show(q, direction, details));
  } catch (error) {
    if (signal.aborted) return;
    keepingInView($("status"), () => say($("status"), explained(error), {bad: true}));
  }
  setBusy(false);
}

function tell(text, options) {
  say($("status"), text, options);
  reveal($("status").parentElement);
}

// The last translation stays until the next has come, but takes no edit that would then be lost.
function setBusy(isBusy) {
  $("result").setAttribute("aria-busy", isBusy);
  for (const sentence of sentences()) sentence.field.readOnly = isBusy;
}

function show(q, direction, details) {
  let number = 0;
  const editable = (part) => (typeof part === "string" ? part : new Sentence(part, direction, ++number, showButtons));
  // The server keeps the white space between segments, so the source tells what it is.
  parts = cutAt(q, details.segments, "source").flatMap(inSentences).map(editable);
  translatedSource = q;
  $("result").replaceChildren(...sentences().map((sentence) => sentence.node));
  showOriginals();
  fitSentences();
  showButtons();
  $(settings.suggestions ? "corrections-on" : "corrections-off").hidden = false;
  Object.assign($("spoken"), {lang: direction.target, textContent: wholeTranslation()});

  list("terms", details.terms.map((term) => [term.source, term.targets.join(", "), term.met ? "used" : "missed"]));
  list("matches", details.matches.map((match) => [match.source, match.target, `${Math.round(match.similarity)}%`]));
  const doubtful = sentences().filter((sentence) => sentence.needsALook).length;
  const looks = counted(doubtful, "sentence needs", "sentences need");
  say($("status"), doubtful ? `Translated. ${looks} a look.` : "Translated.");
}

// The items in order, with the text that stands around their `field`. Null if the text lacks one of them.
function cutAt(text, items, field) {
  const cut = [];
  let done = 0;
  for (const item of items) {
    const start = item[field] ? text.indexOf(item[field], done) : -1;
    if (start < 0) return null;
    cut.push(text.slice(done, start), item);
    done = start + item[field].length;
  }
  return [...cut, text.slice(done)];
}

// A segment stays whole unless its sentences stand as they are on both sides, and have all its problems.
function inSentences(segment) {
  if (typeof segment === "string" || segment.sentences.length < 2) return [segment];
  const {source, text, problems, sentences: own} = segment;
  const haveAll = problems.every((problem) => own.some((sentence) => sentence.problems.includes(problem)));
  return (haveAll && cutAt(source, own, "source") && cutAt(text, own, "text")) || [segment];
}

// A lone sentence needs no original above it while the text box shows that.
function showOriginals() {
  $("result").classList.toggle("with-originals", sentences().length > 1 || $("source").value !== translatedSource);
}

function showButtons() {
  const canSaveAll = settings.suggestions && unsaved().length > 1;
  $("copy").hidden = false;
  if (!canSaveAll && document.activeElement === $("save-all")) $("copy").focus();
  $("save-all").hidden = !canSaveAll;
  say($("copied"), "");
}

async function copyTranslation() {
  say($("copied"), "");
  if (await copy(wholeTranslation())) {
    sentences().forEach((sentence) => sentence.wasCopied());
    say($("copied"), "Copied.");
  } else {
    say($("copied"), "The browser refused. Select the text to copy it.", {bad: true});
  }
}

function list(id, rows) {
  $(id).parentElement.hidden = !rows.length;
  $(id).replaceChildren(...rows.map(([source, target, note]) => {
    const [left, right] = [source, target].map((text) => element("bdi", {}, text));
    return element("li", {}, left, " → ", right, " ", element("span", {className: "note"}, note));
  }));
}
