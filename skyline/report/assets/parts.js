// The report's parts. Each draws itself from `state`.
const LEVEL_COLOURS = ["#009E73", "#E69F00", "#D55E00", "#0072B2", "#CC79A7", "#333333"];
const REASONS = {
  no_code: ["no code", "#333333"], cut_off: ["cut off", "#CC79A7"], syntax: ["syntax", "#E69F00"],
  error: ["error", "#D55E00"], timeout: ["timeout", "#0072B2"], wrong_answer: ["wrong answer", "#56B4E9"],
  other: ["the potential's own reason", "#999933"],
};

// An unknown temperature stands to the right of the known ones.
const TEMP_X = DATA.temps.map(({ value }) => value ?? Math.max(0, ...DATA.temps.map((t) => t.value)) + 0.2);
const TEMP_NAMES = DATA.temps.map((temp) => temp.name);
const tempAxis = () => ({ title: { text: "temperature" }, tickvals: TEMP_X, ticktext: TEMP_NAMES });

function plotted(found, metric, x, where) {
  const shown = figure(found, metric);
  const hover = [where, `${METRICS[metric]} ${shown.text}`, ...countsText(found, metric)];
  return { ...shown, x, hover, published: found?.published?.[metric] };
}

function overTemperatures(model, potential, difficulty, metric) {
  return DATA.temps.map(({ name, value }, temp) => ({
    ...plotted(point(model, temp, potential, difficulty), metric, TEMP_X[temp], `temperature ${name}`),
    apart: value === null,
  }));
}

function figureCell(found, metric) {
  const [value, ...bounds] = figure(found, metric).text.split(" ");
  const title = countsText(found, metric).join("\n");
  return element("td", { title }, value, ...(bounds.length ? [" ", element("small", {}, bounds.join(" "))] : []));
}

function fillTable(id, header, rows) {
  const head = element("tr", {}, ...header.map((name) => element("th", { scope: "col" }, name)));
  const body = rows.map(([name, ...cells]) => element("tr", {}, element("th", { scope: "row" }, name), ...cells));
  document.getElementById(id).replaceChildren(element("thead", {}, head), element("tbody", {}, ...body));
}

function drawPotential(id, potential) {
  const model = modelIndex();
  const columns = TEMP_NAMES.map((name) => `T = ${name}`);
  const cells = (of, difficulty, metric) =>
    indices(DATA.temps).map((temp) => figureCell(point(of, temp, potential, difficulty), metric));
  const byDifficulty = [];
  for (const metric of ["skyline", "z"]) {
    const lines = shownModels().map((m) => ({ ...DATA.models[m], points: overTemperatures(m, potential, "all", metric) }));
    drawLines(`${id}-${metric}`, lines, tempAxis(), METRICS[metric]);
    const levels = DATA.difficulties.map((name, index) => ({
      name, colour: LEVEL_COLOURS[index % LEVEL_COLOURS.length], marker: index % SYMBOLS.length,
      points: overTemperatures(model, potential, name, metric),
    }));
    drawLines(`${id}-difficulty-${metric}`, levels, tempAxis(), METRICS[metric], { legend: true });
    byDifficulty.push(...DATA.difficulties.map((name) => [`${METRICS[metric]}, ${name}`, ...cells(model, name, metric)]));
  }
  fillTable(`${id}-table`, ["model", ...columns], DATA.models.map(({ name }, m) => [name, ...cells(m, "all", state.metric)]));
  fillTable(`${id}-difficulty-table`, [state.model, ...columns], byDifficulty);
  if (document.getElementById(`${id}-published`)) drawPublished(`${id}-published`, potential, columns);
}

function drawPublished(id, potential, columns) {
  const rows = DATA.models.map(({ name }, model) => [name, ...indices(DATA.temps).map((temp) => {
    const theirs = point(model, temp, potential)?.published?.skyline;
    if (!theirs) return element("td", {}, "–");
    const verdict = `${theirs.value.toFixed(3)} is ${theirs.inside ? "inside" : "OUTSIDE"}`;
    return element("td", { title: "Whether the published value lies in our interval" },
      theirs.difference, " ", element("small", {}, verdict));
  })]);
  fillTable(id, ["ours − published", ...columns], rows);
}

function drawAgainstK() {
  const ks = indices(DATA.potentials).filter((potential) => DATA.potentials[potential].k !== null);
  for (const metric of ["skyline", "z"]) {
    const lines = shownModels().map((model) => ({
      ...DATA.models[model],
      points: ks.map((potential) => {
        const { k } = DATA.potentials[potential];
        return plotted(point(model, tempIndex(), potential), metric, k, `k = ${k}`);
      }),
    }));
    drawLines(`k-${metric}`, lines, { title: { text: "k" }, dtick: 1 }, METRICS[metric]);
  }
}

function drawRejections() {
  const potential = potentialIndex(state.potential);
  const holder = document.getElementById("rejection-plots");
  if (!holder.children.length) {
    holder.append(...DATA.models.map(({ name }, model) => element("figure", {},
      element("figcaption", {}, name), element("div", { className: "plot", id: `rejections-${model}` }))));
  }
  const used = new Set();
  for (const model of indices(DATA.models)) {
    const bars = Object.entries(REASONS).map(([reason, [name, color]]) => {
      const y = indices(DATA.temps).map((temp) => point(model, temp, potential)?.rejections[reason] ?? null);
      if (y.some(Boolean)) used.add(reason);
      const hovertext = y.map((share) => `${name}: ${(100 * share).toFixed(1)}% of rollouts`);
      return { type: "bar", name, x: TEMP_NAMES, y, marker: { color }, hovertext, hoverinfo: "text" };
    });
    const drawn = layout({ type: "category", title: { text: "temperature" } }, "", { barmode: "stack" });
    Object.assign(drawn.yaxis, { range: [0, 1], tickformat: ".0%" });
    Plotly.react(`rejections-${model}`, bars, drawn, PLOT_CONFIG);
  }
  const shown = Object.entries(REASONS).filter(([reason]) => reason !== "other" || used.has(reason));
  document.getElementById("reasons").replaceChildren(
    ...shown.map(([, [name, colour]]) => element("span", {}, element("i", { style: `color: ${colour}` }), name)));
}

function drawBudget() {
  const at = (model) => point(model, tempIndex(), potentialIndex(state.potential));
  const byTokens = state.axis === "tokens";
  const curves = (read) => shownModels().map((model) => ({
    ...DATA.models[model],
    points: (at(model)?.budget ?? []).filter(([, tokens]) => tokens || !byTokens).map(([m, tokens, accuracy, pass]) => {
      const [value, lo = null, hi = null] = read(accuracy, pass);
      const bounds = lo === null ? "" : ` [${lo.toFixed(3)}, ${hi.toFixed(3)}]`;
      const cost = tokens ? `, ${Math.round(tokens).toLocaleString("en")} tokens` : "";
      return { x: byTokens ? tokens : m, value, lo, hi, hover: [`m = ${m}${cost}`, value.toFixed(3) + bounds] };
    }),
  }));
  const xaxis = () => ({ type: "log", dtick: "D2", minorloglabels: "complete", title: { text: byTokens ? "generated tokens per problem" : "draws per problem, m" } });
  const empty = `It needs a 0/1 potential${byTokens ? " and token counts" : ""}`;
  drawLines("budget-accuracy", curves((accuracy) => accuracy), xaxis(), "accuracy", { empty });
  drawLines("budget-pass", curves((_, pass) => [pass]), xaxis(), "pass@m", { empty });
  const metrics = ["skyline", "problem_skyline", "problem_skyline_floor", "problem_skyline_ceiling"];
  const header = ["model", "pooled skyline", "per-problem skyline", "unresolved as 0", "unresolved as 1", "unresolved"];
  fillTable("problem-table", header, DATA.models.map(({ name }, model) => {
    const tally = at(model)?.tally;
    const unresolved = element("td", {}, tally ? `${tally[4]} of ${tally[0]}` : "–");
    return [name, ...metrics.map((metric) => figureCell(at(model), metric)), unresolved];
  }));
}

// By section: the parts of the selection that it depends on, and how to draw it.
const COMMON = ["model", "metric", "focus", "overlay"];
const PARTS = {
  "no-error": [COMMON, () => drawPotential("no-error", potentialIndex("no_error"))],
  "public-test": [[...COMMON, "k"], () => drawPotential("public-test", potentialIndex(`public_test k=${state.k}`))],
  other: [[...COMMON, "other"], () => drawPotential("other", potentialIndex(state.other))],
  tolerance: [["temp", "focus", "overlay"], drawAgainstK],
  rejections: [["potential"], drawRejections],
  budget: [["potential", "temp", "axis", "focus"], drawBudget],
};
