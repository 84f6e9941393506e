// Requests to the server, and its refusals in words for a person.

import {$} from "./dom.js";

// The answer to /frontend/settings, once it has come.
export const settings = {};

class Refusal extends Error {}

export async function get(route) {
  return accepted(await fetch(route));
}

export function chosenDirection() {
  const [source, target] = $("direction").value.split(":");
  return {source, target};
}

// A form would turn each line end of a text into CRLF, so only a file is sent as one.
export async function post(route, fields, signal) {
  const all = {...fields, api_key: $("key").value.trim()};
  if (settings.keyRequired && !all.api_key) {
    throw new Refusal("This server needs an API key. Enter it at the top of the page, and try again.");
  }
  const options = {method: "POST", signal};
  if (fields.file) {
    options.body = new FormData();
    for (const [name, value] of Object.entries(all)) options.body.set(name, value);
  } else {
    options.body = JSON.stringify(all);
    options.headers = {"Content-Type": "application/json"};
  }
  return accepted(await fetch(route, options));
}

// Each line of JSON in an answer, as soon as it has come.
export async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.map((each) => JSON.parse(each))) {
      if (line.error) throw refusal(line.status, line.error);
      yield line;
    }
  }
}

export function explained(error) {
  if (error instanceof Refusal) return error.message;
  return "The server did not answer. Check that it is running, and try again.";
}

async function accepted(response) {
  if (response.ok) return response;
  // A proxy's refusal is no JSON.
  const {error} = await response.json().catch(() => ({}));
  throw refusal(response.status, error ?? `The server answered with status ${response.status}. Try again later.`);
}

function refusal(status, message) {
  if (status === 429) return new Refusal("The server is busy. Try again in a moment.");
  if (message === "Invalid API key") return new Refusal("The API key is wrong. Correct it at the top of the page.");
  const sentence = message
    .replace(/^Invalid request: /, "")
    .replace(/^(the|a|it|file) /, (word) => word[0].toUpperCase() + word.slice(1))
    .replace(/[^.]$/, "$&.");
  return new Refusal(status === 413 && sentence.startsWith("It is") ? `${sentence} Split it into parts.` : sentence);
}
