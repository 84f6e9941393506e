// Starts the page. The text and the files are separate jobs, and share only the direction and the key.

import {$, say} from "./dom.js";
import {hasUnfinishedFiles, setUpFiles} from "./files.js";
import {writtenIn} from "./sentence.js";
import {chosenDirection, get, settings} from "./server.js";
import {hasUnsavedEdits, setUpText} from "./text.js";

async function start() {
  Object.assign(settings, await (await get("frontend/settings")).json());
  const nameOf = (tag) => settings.names[tag];
  for (const sides of settings.directions) {
    $("direction").add(new Option(sides.map(nameOf).join(" → "), sides.join(":")));
  }
  $("direction").onchange = () => Object.assign($("source"), writtenIn(chosenDirection().source));
  $("direction").onchange();
  $("keyed").hidden = !settings.keyRequired;
  $("file").accept = settings.supportedFilesFormat.join(",");
  setUpText();
  setUpFiles();
}

$("form").onsubmit = (event) => event.preventDefault();
addEventListener("beforeunload", (event) => {
  if (hasUnsavedEdits() || hasUnfinishedFiles()) event.preventDefault();
});
start().catch(() => {
  say($("status"), "The server did not answer. Check that it is running, and reload the page.", {bad: true});
});
