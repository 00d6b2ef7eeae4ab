import { NAMES } from "./tables.js";
import { figure, targets } from "./targets.js";

const [PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, BAR_WIDTH, LINE, MARGIN] = [430, 112, 146, 190, 22, 20];
const VARIANTS = new Set(["embedded", "pooled", "unpaced", "socketIoPaced", "tenWorkers"]);

// It has a background of its own, since a page's theme need not be the system's.
const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .title { font-weight: 600 } .note { font-size: 11px; fill: #59636e }
  .page { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #8c959f }
  @media (prefers-color-scheme: dark) {
    text { fill: #e6edf3 } .note { fill: #9198a1 }
    .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #6e7681 }
  }`;

function panel({ row, work, name, unit }, index, results) {
  const bars = Object.entries(results[row].figures)
    .filter(([system, figures]) => !VARIANTS.has(system) && Number.isFinite(figures[name]))
    .map(([system, figures]) => ({ system, value: figures[name] }));
  const longest = Math.max(...bars.map(({ value }) => value));
  const lines = bars.map(({ system, value }, line) => {
    const [y, width] = [24 + line * LINE, Math.max(1, Math.round((value / longest) * BAR_WIDTH))];
    return `<text y="${y + 12}">${NAMES[system]}</text>
<rect class="${system === "threadwire" ? "ours" : "peer"}" x="${LABEL_WIDTH}" y="${y}" width="${width}" height="15" rx="2"/>
<text x="${LABEL_WIDTH + width + 6}" y="${y + 12}">${figure(value, unit)}</text>`;
  });
  const better = name === "perCpuSecond" || name === "streams" ? "more" : "less";
  return `<g transform="translate(${MARGIN + (index % 2) * PANEL_WIDTH} ${MARGIN + Math.floor(index / 2) * PANEL_HEIGHT})">
<text y="12"><tspan class="title">${work}</tspan><tspan class="note" dx="8">${better} is better</tspan></text>
${lines.join("\n")}
</g>`;
}

/** A panel of bars for each figure that has a target. */
export function chart(results) {
  const panels = [
    ...new Map(
      targets(results)
        .filter(({ own }) => own === "threadwire")
        .map((target) => [target.work, target]),
    ).values(),
  ];
  const [width, height] = [MARGIN + 2 * PANEL_WIDTH, MARGIN + Math.ceil(panels.length / 2) * PANEL_HEIGHT];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">
<title>Threadwire and its peers</title>
<style>${STYLE}
</style>
<rect class="page" width="100%" height="100%" rx="6"/>
${panels.map((each, index) => panel(each, index, results)).join("\n")}
</svg>
`;
}
