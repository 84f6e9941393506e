// Translating files. Each has a card of its own. They go one at a time, since a browser opens only a few connections
// to a server, and a text must not wait for one.

import {$, counted, element, fromTemplate, keepingInView, reveal, say} from "./dom.js";
import {accepted, chosenDirection, explained, linesOf, post} from "./server.js";

const unfinished = new Set();
let queue = Promise.resolve();

export const hasUnfinishedFiles = () => unfinished.size > 0;

export function setUpFiles() {
  $("file").onchange = () => {
    add([...$("file").files]);
    $("file").value = "";
  };
  // A text that is dragged into a box is left to the browser.
  const onFileDrag = (name, handle) => document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    handle?.(event);
  });
  onFileDrag("dragover");
  onFileDrag("dragleave");
  onFileDrag("drop", (event) => add([...event.dataTransfer.files]));
}

function add(files) {
  const jobs = files.map((file) => new FileJob(file));
  $("jobs").prepend(...jobs.map((job) => job.node));
  for (const job of jobs) queue = queue.then(() => job.run());
  if (jobs.length) reveal(jobs[0].node);
}

class FileJob {
  #file;
  #direction = chosenDirection();
  #stop = new AbortController();

  constructor(file) {
    this.#file = file;
    this.node = fromTemplate("job");
    this.#part("h3 bdi").textContent = file.name;
    this.#part("h3 .note").textContent = $("direction").selectedOptions[0].text;
    this.#part("progress").setAttribute("aria-label", `Progress of ${file.name}`);
    this.#part("button").setAttribute("aria-label", `Cancel ${file.name}`);
    this.#part("button").onclick = () => this.#cancel();
    this.#say("Waiting for its turn…");
    unfinished.add(this);
  }

  async run() {
    const {signal} = this.#stop;
    if (signal.aborted) return;
    if (!(await isReadable(this.#file))) return this.#end("This cannot be read. If it is a folder, give its files.", true);
    this.#say("Translating…");
    keepingInView(this.node, () => (this.#part(".progress").hidden = false));
    try {
      const fields = {file: this.#file, ...this.#direction, details: 1, progress: 1};
      for await (const line of linesOf(await post("translate_file", fields, signal))) {
        if (line.details) return await this.#offer(line);
        this.#showProgress(line);
      }
      throw new Error("The answer ended too soon.");
    } catch (error) {
      if (!signal.aborted) this.#end(this.#withItsLine(explained(error)), true);
    }
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  #say(text, bad = false) {
    say(this.#part("[role=status]"), text, {bad});
  }

  #showProgress({done, total}) {
    Object.assign(this.#part("progress"), {max: total || 1, value: done});
    const text = `${done.toLocaleString("en")} of ${counted(total, "segment")}`;
    keepingInView(this.node, () => (this.#part(".progress .note").textContent = text));
  }

  // The card has the file's name already, so "en.json:12: this is" becomes "Line 12: this is".
  #withItsLine(message) {
    const prefix = `${this.#file.name}:`;
    return message.startsWith(prefix) ? message.slice(prefix.length).replace(/^\d+/, "Line $&") : message;
  }

  async #offer({translatedFileUrl, details}) {
    const left = Object.entries(details.left).map(([reason, count]) => `Left as they are: ${reason} (${count}).`);
    const showLeft = () => this.#part(".left").append(...left.map((text) => element("li", {}, text)));
    if (!details.segments) {
      const reason = "It holds no text, or every entry has a translation already. Check that it is the source file.";
      return this.#end(`Nothing was translated. ${left.length ? "Its entries were left as they are." : reason}`, true, showLeft);
    }
    // The page holds the file itself, which the server would forget while its owner is away.
    const content = await (await accepted(await fetch(ownUrl(translatedFileUrl), {signal: this.#stop.signal}))).blob();
    const looks = details.needALook ? ` ${counted(details.needALook, "needs", "need")} a look.` : "";
    this.#end(`Translated ${counted(details.segments, "segment")}.${looks}`, false, () => {
      showLeft();
      const link = {href: URL.createObjectURL(content), download: details.name, textContent: `Download ${details.name}`};
      Object.assign(this.#part("a.main"), link);
      this.#part(".downloads").hidden = false;
      this.#part(".review").hidden = !details.review.html;
      for (const [form, url] of Object.entries(details.review)) this.#part(`[data-form=${form}]`).href = ownUrl(url);
    });
  }

  #cancel() {
    this.#stop.abort();
    this.#end("Cancelled.");
  }

  #end(text, bad = false, showMore = () => {}) {
    if (!unfinished.delete(this)) return;
    keepingInView(this.node, () => {
      this.#say(text, bad);
      this.#part(".progress").hidden = true;
      const hadFocus = document.activeElement === this.#part("button");
      this.#part("button").remove();
      showMore();
      if (hadFocus) Object.assign(this.node, {tabIndex: -1}).focus();
    });
  }
}

// A proxy may serve the page under another address than the server knows.
function ownUrl(url) {
  return `download_file/${url.split("/").pop()}`;
}

function isReadable(file) {
  return file.slice(0, 1).arrayBuffer().then(() => true, () => false);
}
