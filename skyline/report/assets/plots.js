// Drawing with Plotly. A series is { name, colour, marker, dashed, points }, and a point is
// { x, value, lo, hi, hover, published, apart }.
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "star"];
const PLOT_CONFIG = { responsive: true, displayModeBar: false };

// Plotly reads a little HTML in every label.
const inert = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function layout(xaxis, yTitle, extra = {}) {
  return {
    margin: { l: 52, r: 12, t: 10, b: 44 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", align: "left" },
    showlegend: false,
    xaxis: { showgrid: false, zeroline: false, showline: true, fixedrange: true, ...xaxis },
    yaxis: { title: { text: yTitle }, gridcolor: "#e8ecf1", fixedrange: true },
    ...extra,
  };
}

function seriesTraces({ name, colour, marker, dashed, points }) {
  const column = (rows, key) => rows.map((row) => row[key]);
  const hover = (rows) => rows.map((row) => [name, ...row.hover].map(inert).join("<br>"));
  const defined = (row) => row.value !== null;
  // A missing cell breaks the line and its band, rather than being bridged.
  const stretches = [[]];
  for (const row of points) {
    if (!defined(row) || row.apart) stretches.push([]);
    if (defined(row)) stretches.at(-1).push(row);
  }
  const traces = stretches.filter((rows) => rows.length).flatMap((rows) => {
    const bounded = rows.filter((row) => row.lo !== null);
    const line = {
      name: inert(name), x: column(rows, "x"), y: column(rows, "value"), mode: "lines+markers",
      line: { color: colour, width: 2, dash: dashed ? "dash" : "solid" },
      marker: { symbol: SYMBOLS[marker] + (dashed ? "-open" : ""), size: 7, color: colour },
      hovertext: hover(rows), hoverinfo: "text", cliponaxis: false,
    };
    if (bounded.length === 1) {
      const [{ x, lo, hi }] = bounded;
      const bar = { x: [x, x], y: [lo, hi], mode: "lines", line: { color: colour, width: 5 } };
      return [{ ...bar, opacity: 0.25, hoverinfo: "skip" }, line];
    }
    const band = {
      x: [...column(bounded, "x"), ...column(bounded, "x").reverse()],
      y: [...column(bounded, "hi"), ...column(bounded, "lo").reverse()],
      mode: "none", fill: "toself", fillcolor: `${colour}1c`, hoverinfo: "skip",
    };
    return bounded.length ? [band, line] : [line];
  });
  const marked = points.filter((row) => row.published && state.overlay === "1");
  if (!marked.length) return traces;
  const labelled = marked.map((row) => ({ hover: [`published: ${row.published.value.toFixed(3)}`] }));
  return [...traces, {
    name: "published", x: column(marked, "x"), y: marked.map((row) => row.published.value),
    mode: "markers", marker: { symbol: "x-thin", size: 9, line: { color: colour, width: 2 } },
    hovertext: hover(labelled), hoverinfo: "text",
  }];
}

function drawLines(id, series, xaxis, yTitle, { legend = false, empty } = {}) {
  if (!document.getElementById(id)) return;  // The published figures have no pooled Z.
  const traces = series.flatMap(seriesTraces);
  const seen = new Set();
  for (const trace of traces) {
    trace.showlegend = trace.mode === "lines+markers" && !seen.has(trace.name);
    if (trace.showlegend) seen.add(trace.name);
  }
  const text = empty ?? (DATA.isPublished ? "Not among the published figures" : "Nothing to show");
  const extra = {
    showlegend: legend,
    legend: { orientation: "h", y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    annotations: traces.length ? [] : [{ text, showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 }],
  };
  const drawn = layout(xaxis, yTitle, extra);
  drawn.xaxis.visible = drawn.yaxis.visible = traces.length > 0;
  Plotly.react(id, traces, drawn, PLOT_CONFIG);
}
