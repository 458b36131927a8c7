// Saving and copying, and the threshold slider. Every number was computed when the page was written.
"use strict";

const DOTS_PER_POINT = 300 / 72;

function svgAddress(svg) {
  return `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
}

// PNGs are drawn here, since embedding them would make the page several times as large.
async function png(svg) {
  const image = new Image();
  image.src = svgAddress(svg);
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = svg.viewBox.baseVal.width * DOTS_PER_POINT;
  canvas.height = svg.viewBox.baseVal.height * DOTS_PER_POINT;
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function copyOnClick(button, contents) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.write([new ClipboardItem(contents())]);
      button.textContent = "Copied";
    } catch {
      button.textContent = "The browser refused to copy";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
}

function offerFigure(figure) {
  const svg = figure.querySelector("svg");
  const [asSvg, asPng] = figure.querySelectorAll("a");
  asSvg.href = svgAddress(svg);
  png(svg).then((blob) => (asPng.href = URL.createObjectURL(blob)));
  copyOnClick(figure.querySelector("button"), () => ({ "image/png": png(svg) }));
}

// Word processors take the HTML, and spreadsheets either form. Neither gets the page's colours.
function tableContents(holder) {
  const table = holder.querySelector("table").cloneNode(true);
  const notes = [...holder.querySelectorAll(".footnote")];
  for (const cell of table.querySelectorAll("th, td")) {
    cell.textContent = asSpreadsheetText(cell.textContent);
  }
  const rows = [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent));
  const text = [...rows.map((row) => row.join("\t")), ...notes.map((note) => note.textContent)];
  const html = ['<meta charset="utf-8">', ...[table, ...notes].map((part) => part.outerHTML)];
  return {
    "text/plain": new Blob([text.join("\n")], { type: "text/plain" }),
    "text/html": new Blob([html.join("")], { type: "text/html" }),
  };
}

// A spreadsheet would read a name that starts with one of these as a formula, or as quoted.
function asSpreadsheetText(text) {
  return /^\s*[-=+@"]/.test(text) ? `'${text}` : text;
}

function explore(curves) {
  const element = (id) => document.getElementById(id);
  const [score, horizon, typed, slider] = ["score", "horizon", "typed", "threshold"].map(element);
  const curve = () => curves[score.selectedIndex][horizon.selectedIndex];

  // The typed threshold is the one state: the slider and the figures follow it.
  function show() {
    const at = curve();
    const wanted = typed.valueAsNumber;
    if (Number.isNaN(wanted)) return;
    const distances = at.thresholds.map((threshold) => Math.abs(threshold - wanted));
    const step = distances.indexOf(Math.min(...distances));
    const remark = step === at.cutoff ? "Youden's cutoff" : "";
    slider.max = at.thresholds.length - 1;
    slider.value = step;
    element("rule").textContent = at.rule + String(at.thresholds[step]).replace("-", "−");
    slider.setAttribute("aria-valuetext", element("rule").textContent);
    element("remark").textContent = distances[step] ? "the nearest that this page holds" : remark;
    for (const output of document.querySelectorAll("#explorer output")) {
      output.textContent = at[output.id][step];
    }
    element("curve").setAttribute("points", at.line);
    element("explorer").style.setProperty("--series", at.colour);
    element("point").setAttribute("cx", 100 * (1 - at.specificity[step]));
    element("point").setAttribute("cy", 100 * (1 - at.sensitivity[step]));
  }

  function showStep(step) {
    typed.value = curve().thresholds[step];
    show();
  }

  const showCutoff = () => showStep(curve().cutoff ?? curve().thresholds.length >> 1);
  score.addEventListener("change", showCutoff);
  horizon.addEventListener("change", () => (typed.value ? show() : showStep(slider.value)));
  typed.addEventListener("input", show);
  slider.addEventListener("input", () => showStep(slider.value));
  window.addEventListener("pageshow", show);
  showCutoff();
  element("explorer").hidden = false;
}

document.querySelectorAll("figure").forEach(offerFigure);
for (const holder of document.querySelectorAll(".table")) {
  copyOnClick(holder.querySelector("button"), () => tableContents(holder));
}
for (const tools of document.querySelectorAll(".tools")) tools.hidden = false;
const embedded = document.getElementById("steps");
if (embedded) explore(JSON.parse(embedded.textContent));
