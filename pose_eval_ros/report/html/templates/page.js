"use strict";

const OPTIONS = { displayModeBar: false, responsive: true };
const COLOURS = ["#2563c9", "#7f8aa0"];
const dataOf = (element) => JSON.parse(element.nextElementSibling.textContent);

function percent(share) {
  if (share === null) return "–";
  if (share === 0 || share === 1) return `${share * 100}%`;
  return `${(Math.min(Math.max(share, 0.001), 0.999) * 100).toFixed(1)}%`;
}

function drawChart(element) {
  const figure = dataOf(element);
  return Plotly.newPlot(element, figure.data, figure.layout, OPTIONS);
}

// Each score is a grid, by the step of the distance slider and the step of the angle slider.
function drawSlider(element) {
  const { controls, scores, start, layout } = dataOf(element);
  const panels = element.querySelectorAll(".control");
  const at = [start, start];

  function drawCurves(control, panel) {
    const step = at[control.index];
    const traces = scores.flatMap(({ name, grid, estimated }, number) => {
      const y = control.index ? grid[at[0]] : grid.map((row) => row[at[1]]);
      const color = COLOURS[number];
      const here = { x: [control.positions[step]], y: [y[step]], mode: "markers", marker: { color, size: 10 } };
      const line = { color, dash: estimated ? "dash" : "solid" };
      return [{ x: control.positions, y, name, mode: "lines", line }, { ...here, name, showlegend: false }];
    });
    const own = structuredClone(layout);
    own.xaxis.title.text = control.axis;
    own.showlegend = scores.length > 1;
    panel.querySelector("output").textContent = control.steps[step];
    return Plotly.react(panel.querySelector(".plot"), traces.reverse(), own, OPTIONS);
  }

  function update() {
    element.querySelectorAll(".tiles > div").forEach((tile, number) => {
      const { grid, estimated } = scores[number];
      const moved = at.some((step) => step !== start);
      tile.querySelector("b").textContent = (moved && estimated ? "about " : "") + percent(grid[at[0]][at[1]]);
      tile.querySelector("small").textContent = moved ? `${percent(grid[start][start])} before the change` : "Unchanged";
    });
    return Promise.all(controls.map((control, number) => drawCurves(control, panels[number])));
  }

  controls.forEach((control, number) => {
    panels[number].querySelector("input").addEventListener("input", (event) => {
      at[control.index] = Number(event.target.value);
      update();
    });
  });
  return update();
}

// Draws only what is in sight of the picked subject, a figure at a time, so that the page is usable at once.
async function show(subject) {
  delete document.body.dataset.ready;
  for (const picker of pickers) picker.selectedIndex = subject;
  for (const panel of document.querySelectorAll("[data-subject]")) {
    panel.hidden = Number(panel.dataset.subject) !== subject;
  }
  for (const element of document.querySelectorAll(".chart, .slider")) {
    if (element.closest("[hidden]") || element.dataset.drawn) continue;
    element.dataset.drawn = "yes";
    await (element.matches(".chart") ? drawChart(element) : drawSlider(element));
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.ready = "yes";
}

const pickers = document.querySelectorAll("select.subject");
for (const picker of pickers) picker.addEventListener("change", () => show(picker.selectedIndex));
show(0);
