// Sends the form to the server, which works out and words the whole answer.
"use strict";

const TYPING_PAUSE_MS = 300;
const NO_COMMA = "Delete this number, and type it with a decimal point and no comma.";
const [form, along, output, answer, error, spoken] =
  ["case", "along", "output", "answer", "error", "spoken"].map((id) => document.getElementById(id));
const fields = [...document.querySelectorAll(".fields :is(input, select)")];
// A form's controls hide its own members of the same name, and a column may have any name.
const listen = (type, listener) => EventTarget.prototype.addEventListener.call(form, type, listener);
let latest = 0; // an answer to any earlier request is no longer that of the form
let isLive = false;
let timer;

function valueOf(field) {
  if (!field.validity.valid) throw new Error(`${field.name}: ${field.validationMessage}`);
  if (field.value.trim() === "") return null;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

function show(html, message) {
  answer.innerHTML = html; // the server has escaped all of the user's text
  answer.removeAttribute("aria-busy");
  error.textContent = message;
  error.hidden = !message;
  spoken.textContent = document.getElementById("summary")?.textContent ?? "";
}

function outdate() {
  clearTimeout(timer);
  answer.setAttribute("aria-busy", "true");
  return ++latest;
}

async function calculate() {
  const request = outdate();
  let [html, message] = ["", ""];
  isLive = true;
  try {
    const record = Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
    const response = await fetch(along.value ? `calculate?along=${along.value}` : "calculate", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify([record]),
    });
    if (response.ok) html = await response.text();
    else message = (await response.json()).error;
  } catch (failure) {
    message = failure.name === "Error" ? failure.message : "The server did not answer. Try again.";
  }
  if (request === latest) show(html, message);
}

async function calculateAndReveal() {
  await calculate();
  const { top } = output.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) output.scrollIntoView();
}

listen("submit", (event) => {
  event.preventDefault();
  calculateAndReveal();
});
// Where the decimal mark is a point, a browser drops a typed comma, so that 1,5 becomes 15.
listen("beforeinput", ({ target, data, inputType }) => {
  if (target.type !== "number" || (0.5).toLocaleString().includes(",")) return;
  if (data?.includes(",")) target.setCustomValidity(NO_COMMA);
  else if (inputType.startsWith("delete")) target.setCustomValidity("");
});
listen("input", () => {
  if (!isLive) return;
  outdate();
  timer = setTimeout(calculate, TYPING_PAUSE_MS);
});
listen("reset", () => {
  outdate();
  isLive = false;
  for (const field of fields) field.setCustomValidity("");
  show("", "");
});
document.getElementById("example").addEventListener("click", () => {
  for (const field of fields) {
    field.setCustomValidity("");
    field.value = field.dataset.example;
  }
  calculateAndReveal();
});
