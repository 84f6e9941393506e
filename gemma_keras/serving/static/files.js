// Translating files. Each has a card of its own. They go one at a time, since a browser opens only a few connections
// to a server, and a text must not wait for one.

import {$, counted, element, fromTemplate, keepingInView, reveal, say} from "./dom.js";
import {chosenDirection, explained, get, linesOf, post} from "./server.js";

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
    this.#say("Translating…");
    keepingInView(this.node, () => (this.#part(".progress").hidden = false));
    if (!(await isReadable(this.#file))) return this.#fail("This cannot be read. If it is a folder, give its files.");
    try {
      const fields = {file: this.#file, ...this.#direction, details: 1, progress: 1};
      for await (const line of linesOf(await post("translate_file", fields, signal))) {
        if (line.details) return await this.#offer(line);
        this.#showProgress(line);
      }
      throw new Error("The answer ended too soon.");
    } catch (error) {
      if (!signal.aborted) this.#fail(this.#withItsLine(explained(error)));
    }
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  #say(text, options) {
    say(this.#part("[role=status]"), text, options);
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
      const reason = left.length ? "" : " It holds no text, or every entry has a translation already.";
      return this.#fail(`Nothing was translated.${reason} Check that it is the right file.`, showLeft);
    }
    // The page holds the file itself, which the server would forget while its owner is away.
    const content = await (await get(ownUrl(translatedFileUrl))).blob();
    const looks = details.needALook ? ` ${counted(details.needALook, "needs", "need")} a look.` : "";
    this.#end(`Translated ${counted(details.segments, "segment")}.${looks}`, () => {
      showLeft();
      Object.assign(this.#part("a.main"), {href: URL.createObjectURL(content), download: details.name});
      this.#part("a.main bdi").textContent = details.name;
      this.#part(".downloads").hidden = false;
      this.#part(".review").hidden = !details.review.html;
      for (const [form, url] of Object.entries(details.review)) this.#part(`[data-form=${form}]`).href = ownUrl(url);
    });
  }

  #cancel() {
    this.#stop.abort();
    this.#end("Cancelled.");
  }

  #fail(text, showMore) {
    this.#end(text, showMore, {bad: true});
  }

  #end(text, showMore, options) {
    if (!unfinished.delete(this)) return;
    keepingInView(this.node, () => {
      this.#say(text, options);
      this.#part(".progress").hidden = true;
      const hadFocus = document.activeElement === this.#part("button");
      this.#part("button").remove();
      showMore?.();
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
