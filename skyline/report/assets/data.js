// The study's figures, and the selection. Models, temperatures and potentials go by their index.
const DATA = JSON.parse(document.getElementById("data").textContent);
const METRICS = { skyline: "skyline", z: "Z", pass_at_1: "pass@1" };
const state = {};

const indices = (list) => list.map((_, index) => index);
const potentialIndex = (name) => DATA.potentials.findIndex((potential) => potential.name === name);
const modelIndex = () => DATA.models.findIndex((model) => model.name === state.model);
const tempIndex = () => DATA.temps.findIndex((temp) => temp.name === state.temp);
const shownModels = () =>
  indices(DATA.models).filter((model) => !state.focus || DATA.models[model].name === state.focus);

function point(model, temp, potential, difficulty = "all") {
  return DATA.points[[model, temp, potential, difficulty].join("|")];
}

function figure(found, metric) {
  const [value, lo, hi, text, undefinedResamples] = found?.[metric] ?? [null, null, null, "–", 0];
  return { value, lo, hi, text, undefinedResamples };
}

function countsText(found, metric) {
  if (!found?.tally) return [];
  const [problems, rollouts, valid, correct] = found.tally.map((count) => count.toLocaleString("en"));
  const lines = [`${correct} correct, ${valid} valid of ${rollouts} rollouts`, `${problems} problems`];
  const missing = figure(found, metric).undefinedResamples;
  return missing ? [...lines, `undefined in ${missing} of 2,000 resamples`] : lines;
}

// Names come from users, so they only ever enter the page as text.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
