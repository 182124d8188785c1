// Draws the charts that charts.py describes, in the colours of the current scheme.
"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function trace(series, unit) {
  const color = colour(series.colour);
  const line = { color, width: 2.2 };
  const lone = series.y.filter((y) => y !== null).length < 2;
  const styles = {
    line: { line, mode: series.y.includes(null) ? "lines+markers" : "lines", marker: { color, size: 4 } },
    area: { line, fill: "tozeroy", fillcolor: `${color}22` },
    thin: { line: { color, width: 1.2 } },
    dotted: { line: { color, width: 1.8, dash: "dot" } },
    bars: { type: "bar", width: 0.8, marker: { color, line: { width: 0 } } },
    points: { line, mode: "lines+markers", marker: { color, size: 7 } },
    crosses: { mode: "markers", marker: { color, size: 12, symbol: "x" } },
  };
  return {
    name: series.name,
    x: series.x,
    y: series.y,
    customdata: series.labels,
    hovertemplate: `${series.labels.length ? "%{customdata}: " : ""}%{y:,.4~r} ${unit}`,
    mode: "lines",
    cliponaxis: false,
    ...styles[series.style],
    ...(lone && series.style !== "bars" && { mode: "markers" }),
  };
}

function shape(mark) {
  const color = colour(mark.colour);
  const place =
    mark.axis === "x"
      ? { x0: mark.at, x1: mark.at, yref: "paper", y0: 0, y1: 1 }
      : { y0: mark.at, y1: mark.at, xref: "paper", x0: 0, x1: 1 };
  const anchor =
    mark.axis === "x"
      ? { textposition: "start", xanchor: "right", yanchor: "bottom" }
      : { textposition: "start", xanchor: "left", yanchor: "top" };
  return {
    type: "line",
    ...place,
    line: { color, width: 1.5, dash: "dash" },
    label: { text: mark.label, textangle: 0, padding: 5, font: { color, size: 12 }, ...anchor },
  };
}

function layout(chart) {
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, ticklabelstandoff: 6 };
  const ticks = Object.entries(chart.ticks);
  const empty = !chart.marks.length && chart.series.every((series) => !series.y.some(Boolean));
  return {
    margin: { l: 44, r: 12, t: 8, b: 40 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    showlegend: chart.series.length > 1,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    barmode: "stack",
    hovermode: ticks.length ? "closest" : "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
    shapes: chart.marks.map(shape),
    xaxis: {
      ...axis,
      title: { text: chart.x_title, standoff: 8 },
      showgrid: ticks.length > 0,
      ...(chart.x_end && { range: [0, chart.x_end] }),
      ...(ticks.length && { ticktext: ticks.map(([text]) => text), tickvals: ticks.map(([, at]) => at) }),
    },
    yaxis: {
      ...axis,
      ...(chart.log ? { type: "log", dtick: 1, tickformat: ",~r" } : { rangemode: "tozero", nticks: 6 }),
      ...(chart.wide && { title: { text: chart.unit } }),
      ...(empty && { range: [-0.02, 1], dtick: 1 }),
    },
  };
}

function draw() {
  for (const element of document.querySelectorAll(".plot")) {
    const chart = JSON.parse(element.nextElementSibling.textContent);
    const traces = chart.series.map((series) => trace(series, chart.unit));
    Plotly.react(element, traces, layout(chart), { displayModeBar: false, responsive: true });
  }
}

draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
