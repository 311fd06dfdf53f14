// The selectors, the legend, and the address that keeps the selection.
const names = (list) => list.map((item) => item.name);
const CHOICES = {
  k: DATA.potentials.filter(({ k }) => k !== null).map(({ k }) => String(k)),
  model: names(DATA.models),
  metric: Object.keys(METRICS),
  temp: TEMP_NAMES,
  potential: names(DATA.potentials),
  other: names(DATA.potentials.slice(1).filter(({ k }) => k === null)),
  axis: ["draws", "tokens"],
  focus: ["", ...names(DATA.models)],
  overlay: ["1", "0"],
};
const DEFAULTS = {
  ...Object.fromEntries(Object.entries(CHOICES).map(([key, choices]) => [key, choices[0]])),
  temp: (DATA.temps.findLast(({ value }) => value !== null) ?? DATA.temps[0]).name,
  potential: "public_test k=0",
};

function select(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const control of document.querySelectorAll("[data-state]")) {
    if (control.type === "checkbox") control.checked = state[control.dataset.state] === "1";
    else control.value = state[control.dataset.state];
  }
  for (const button of document.querySelectorAll(".legend button")) {
    button.setAttribute("aria-pressed", button.value === state.focus);
    button.classList.toggle("faded", Boolean(state.focus) && button.value !== state.focus);
  }
  for (const [id, [keys, draw]] of Object.entries(PARTS)) {
    if (document.getElementById(id) && keys.some((key) => changed.includes(key))) draw();
  }
  const chosen = Object.entries(state).filter(([key, value]) => value !== DEFAULTS[key]);
  const hash = `#${new URLSearchParams(chosen)}`;
  document.getElementById("link").href = hash;
  history.replaceState(null, "", chosen.length ? hash : location.href.split("#")[0]);
}

function selectFromAddress() {
  const asked = [...new URLSearchParams(location.hash.slice(1))];
  const valid = asked.filter(([key, value]) => Object.hasOwn(CHOICES, key) && CHOICES[key].includes(value));
  select({ ...DEFAULTS, ...Object.fromEntries(valid) });
}

for (const control of document.querySelectorAll("[data-state]")) {
  const key = control.dataset.state;
  if (control.tagName === "SELECT") {
    control.append(...CHOICES[key].map((value) => new Option(key === "metric" ? METRICS[value] : value, value)));
  }
  control.onchange = () => select({ [key]: control.type === "checkbox" ? String(+control.checked) : control.value });
}
for (const legend of document.querySelectorAll(".legend[role=group]")) {
  legend.append(...DATA.models.map(({ name, colour, dashed }) => element("button",
    { value: name, title: "Show this model alone", onclick: () => select({ focus: state.focus === name ? "" : name }) },
    element("i", { style: `color: ${colour}; border-top-style: ${dashed ? "dashed" : "solid"}` }), name)));
}
for (const button of document.querySelectorAll("[data-go]")) {
  button.onclick = () => document.getElementById(button.dataset.go).scrollIntoView();
}
addEventListener("hashchange", selectFromAddress);
selectFromAddress();
