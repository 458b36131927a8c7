// The threshold slider. Every number was computed and formatted when the page was written.
"use strict";

function explore(data) {
  const element = (id) => document.getElementById(id);
  const [score, horizon, slider] = ["score", "horizon", "threshold"].map(element);
  const steps = () => data[score.selectedIndex][horizon.selectedIndex];

  function showThreshold() {
    const at = steps();
    const step = slider.valueAsNumber;
    element("rule").textContent = `${at.name} ${at.rules[step]}`;
    slider.setAttribute("aria-valuetext", at.rules[step]);
    element("chosen").style.visibility = step === at.cutoff ? "visible" : "hidden";
    for (const output of document.querySelectorAll("#explorer output")) {
      output.textContent = at[output.id][step];
    }
    element("point").setAttribute("cx", 100 * (1 - at.specificity[step]));
    element("point").setAttribute("cy", 100 * (1 - at.sensitivity[step]));
  }

  function showCurve() {
    const at = steps();
    slider.max = at.rules.length - 1;
    slider.value = at.cutoff ?? Math.floor(slider.max / 2);
    element("curve").setAttribute("points", at.line);
    element("explorer").style.setProperty("--series", at.colour);
    showThreshold();
  }

  score.addEventListener("change", showCurve);
  horizon.addEventListener("change", showCurve);
  slider.addEventListener("input", showThreshold);
  showCurve();
  element("explorer").hidden = false;
}

const embedded = document.getElementById("steps");
if (embedded) explore(JSON.parse(embedded.textContent));
