// Saving and copying, and the threshold slider. Every number was computed when the page was written.
"use strict";

const DOTS_PER_POINT = 300 / 72;
// A canvas writes no resolution, so this pHYs chunk follows the PNG's header: 11,811 dots a metre
// each way, which is 300 an inch, and the chunk's checksum.
const HEADER_BYTES = 33;
const RESOLUTION = new Uint8Array([
  0, 0, 0, 9, 0x70, 0x48, 0x59, 0x73, 0, 0, 0x2e, 0x23, 0, 0, 0x2e, 0x23, 1, 0x78, 0xa5, 0x3f, 0x76,
]);

function svgAddress(svg) {
  return `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
}

// PNGs are drawn here, since embedding them would make the page several times as large.
async function png(svg) {
  const image = new Image();
  image.src = svgAddress(svg);
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = Math.round(svg.viewBox.baseVal.width * DOTS_PER_POINT);
  canvas.height = Math.round(svg.viewBox.baseVal.height * DOTS_PER_POINT);
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const plain = await new Promise((resolve) => canvas.toBlob(resolve));
  const parts = [plain.slice(0, HEADER_BYTES), RESOLUTION, plain.slice(HEADER_BYTES)];
  return new Blob(parts, { type: "image/png" });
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
function bothForms(lines, elements) {
  const html = ['<meta charset="utf-8">', ...elements.map((element) => element.outerHTML)];
  return {
    "text/plain": new Blob([lines.join("\n")], { type: "text/plain" }),
    "text/html": new Blob([html.join("")], { type: "text/html" }),
  };
}

function tableContents(holder) {
  const table = holder.querySelector("table").cloneNode(true);
  const notes = [...holder.querySelectorAll(".footnote")];
  for (const cell of table.querySelectorAll("th, td")) {
    const text = cell.textContent;
    cell.replaceChildren(text);
    // These tell Excel and LibreOffice that the cell is text, and a word processor ignores them.
    if (text !== asSpreadsheetText(text)) {
      cell.setAttribute("style", "mso-number-format:'\\@'");
      cell.setAttribute("sdnum", "1033;0;@");
    }
  }
  const rows = [...table.rows].map((row) =>
    [...row.cells].map((cell) => asSpreadsheetText(cell.textContent)).join("\t"),
  );
  return bothForms([...rows, ...notes.map((note) => note.textContent)], [table, ...notes]);
}

function offerMethods(section) {
  const paragraphs = [...section.querySelectorAll(".paste, .reference")];
  const lines = paragraphs.map((paragraph) => paragraph.textContent);
  copyOnClick(section.querySelector("button"), () => bothForms(lines, paragraphs));
  // Left to itself, a browser copies a selection with the theme's colours.
  section.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", getSelection().toString());
    event.preventDefault();
  });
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
    const turned = at.sign * wanted;
    const alike = at.alike.findIndex(([low, high]) => low <= turned && turned < high);
    const step = alike < 0 || distances.includes(0) ? distances.indexOf(Math.min(...distances)) : alike;
    const moved = alike < 0 ? "the nearest that this page holds" : "splits the subjects the same way";
    const remark = step === at.cutoff ? "Youden's cutoff" : "";
    slider.max = at.thresholds.length - 1;
    slider.value = step;
    element("rule").textContent = at.rule + String(at.thresholds[step]).replace("-", "−");
    slider.setAttribute("aria-valuetext", element("rule").textContent);
    element("remark").textContent = distances[step] ? moved : remark;
    for (const output of document.querySelectorAll("#explorer output")) {
      output.textContent = at[output.id][step];
    }
    const points = at.thresholds.map((_, k) => [at.specificity[k], at.sensitivity[k]].map((x) => 100 * (1 - x)));
    const [first, last] = at.sign > 0 ? ["100,0", "0,100"] : ["0,100", "100,0"];
    element("curve").setAttribute("points", [first, ...points, last].join(" "));
    element("explorer").style.setProperty("--series", at.colour);
    element("point").setAttribute("cx", points[step][0]);
    element("point").setAttribute("cy", points[step][1]);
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
document.querySelectorAll("#methods").forEach(offerMethods);
for (const tools of document.querySelectorAll(".tools")) tools.hidden = false;
const embedded = document.getElementById("steps");
if (embedded) explore(JSON.parse(embedded.textContent));
