// Draws each chart of chart.html from the Plotly spec inside it, and again when its width or the theme changes.
// Charts that are added to the page later are found too. Plotly itself is loaded when the first one is shown.
(() => {
  "use strict";
  const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: false, typesetMath: false };
  const FONT_PIXELS = 12, CHARACTER_PIXELS = 7;
  const ownAddress = document.currentScript.src;
  const drawnWidths = new Map();
  let library;

  async function loadLibrary() {
    const script = document.createElement("script"), packed = document.getElementById("chart-library");
    if (packed) {
      const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
      script.text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
      document.head.append(script);
      return;
    }
    script.src = ownAddress.replace(/charts\.js(?=\?|$)/, "plotly.min.js");
    await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  }

  function painter(plot) {
    const style = getComputedStyle(plot);
    return (name, opacity = 1) => {
      const parts = style.getPropertyValue(`--chart-${name}`).match(/\w\w/g);
      return `rgba(${parts.map((part) => parseInt(part, 16))},${opacity})`;
    };
  }

  // Only values under a key that names a colour are replaced, so that a label such as "@blue/1" stays text.
  function painted(value, paint, isColour = false) {
    if (typeof value === "string" && isColour) return paint(...value.slice(1).split("/"));
    if (Array.isArray(value)) return value.map((each) => painted(each, paint, isColour));
    if (value === null || typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, painted(each, paint, key.includes("color"))]));
  }

  // Labels keep their size and stay level, so a narrow chart gets fewer of them.
  function fewerTicks(axis, pixels) {
    if (!axis.tickvals) return { nticks: Math.max(4, Math.round(pixels / 80)) };
    const longest = Math.max(...axis.ticktext.map((text) => text.length));
    const step = Math.ceil((axis.tickvals.length * (longest + 1) * CHARACTER_PIXELS) / Math.max(pixels, 60));
    const some = (list) => list.filter((_, index) => index % step === 0);
    return { tickvals: some(axis.tickvals), ticktext: some(axis.ticktext) };
  }

  function fullLayout(plot, layout, paint) {
    const font = { family: getComputedStyle(plot).fontFamily, size: FONT_PIXELS, color: paint("text") };
    const axis = (own) => ({
      automargin: true, fixedrange: true, zeroline: false, gridcolor: paint("grid"), ticklabelstandoff: 4,
      ...own, title: { ...own.title, font, standoff: 8 },
    });
    const labelPixels = CHARACTER_PIXELS * Math.max(0, ...layout.yaxis.ticktext.map((text) => text.length));
    const spike = { spikecolor: paint("muted"), spikethickness: -2, spikedash: "solid" };
    return {
      font, width: plot.clientWidth, height: plot.clientHeight, showlegend: false, dragmode: false, hovermode: "closest",
      // Wide charts over time share a left margin, so that those above each other line up.
      margin: { l: layout.xaxis.type === "date" && plot.clientWidth > 600 ? 96 : 8, r: 20, t: 10, b: 24 },
      minreducedheight: 10, minreducedwidth: 40,
      paper_bgcolor: paint("paper", 0), plot_bgcolor: paint("paper", 0),
      hoverlabel: { bgcolor: paint("paper"), bordercolor: paint("muted"), font: { ...font, color: paint("ink") }, align: "left" },
      ...layout,
      xaxis: { ...axis(layout.xaxis), ...spike, tickangle: 0, ...fewerTicks(layout.xaxis, plot.clientWidth - labelPixels - 30) },
      yaxis: axis(layout.yaxis),
    };
  }

  async function draw(plot) {
    const figure = plot.parentElement;
    try {
      if (!window.Plotly) await (library ??= loadLibrary());
      if (!plot.isConnected || !plot.clientWidth) return;
      const paint = painter(plot), spec = painted(JSON.parse(figure.querySelector("script").textContent), paint);
      await Plotly.react(plot, spec.data, fullLayout(plot, spec.layout, paint), CONFIG);
      figure.classList.add("chart-drawn");
    } catch (error) {
      library = undefined;
      figure.classList.add("chart-failed");
      figure.querySelector("details").open = true;
      console.error(error);
    }
  }

  const resizes = new ResizeObserver((entries) => {
    for (const { target: plot } of entries) {
      if (plot.clientWidth && plot.clientWidth !== drawnWidths.get(plot)) {
        drawnWidths.set(plot, plot.clientWidth);
        setTimeout(draw, 0, plot);
      }
    }
  });

  function findCharts() {
    for (const plot of drawnWidths.keys()) {
      if (plot.isConnected) continue;
      drawnWidths.delete(plot);
      resizes.unobserve(plot);
      window.Plotly?.purge(plot);
    }
    for (const plot of document.getElementsByClassName("chart-plot")) {
      if (drawnWidths.has(plot)) continue;
      drawnWidths.set(plot, 0);
      resizes.observe(plot);
    }
  }

  new MutationObserver(findCharts).observe(document.documentElement, { childList: true, subtree: true });
  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", () => drawnWidths.forEach((width, plot) => width && draw(plot)));
  }
  findCharts();
})();
