"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const PANES = ["source", "ptx", "code"];

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// A heading that ends in ">" is that of a column of numbers.
function fillTable(table, headings, rows) {
  const columns = headings.split(" ");
  const classOf = (column) => (columns[column].endsWith(">") ? "number" : "");
  const line = (tag, cells) => {
    const row = add(table, "tr");
    cells.forEach((cell, column) => add(row, tag, cell, classOf(column)));
    return row;
  };
  line("th", columns.map((heading) => heading.replace(">", "")));
  return rows.map((cells) => line("td", cells));
}

function fillFindings() {
  const box = byId("findings");
  box.hidden = data.findings.length === 0;
  box.firstChild.textContent += ` (${data.findings.length})`;
  for (const finding of data.findings) {
    const paragraph = add(box, "p");
    add(paragraph, "strong", finding.summary);
    paragraph.append(" ", finding.advice);
    const list = add(box, "ul");
    for (const it of finding.kernels) add(list, "li", `${it.arch} ${it.demangled}  ${it.detail}`);
  }
}

// The kernel on show, and the element for each line of each pane.
let kernel;
let lines;

// Marks some instructions, and the lines that they were made from.
function choose(instructions, origin) {
  const linked = (pane) => new Set(instructions.flatMap((at) => (pane === "code" ? at : kernel.code[at][pane])));
  for (const pane of PANES) {
    byId(pane).querySelectorAll(".chosen").forEach((line) => line.classList.remove("chosen"));
    const chosen = [...linked(pane)].map((index) => lines[pane][index]).filter(Boolean);
    chosen.forEach((line) => line.classList.add("chosen"));
    if (pane !== origin && chosen.length) byId(pane).scrollTop = chosen[0].offsetTop - 72;
  }
  const height = plotHeight();
  document.querySelector(".marks").setAttribute("d", instructions.map((at) => `M${at} 0h1v${height}h-1z`).join(""));
}

function fillText(pane, whenEmpty) {
  const made = kernel[pane].map(() => []);
  kernel.code.forEach((instruction, at) => instruction[pane].forEach((index) => made[index]?.push(at)));
  const hasLinks = made.some((instructions) => instructions.length);
  if (!kernel[pane].length) add(byId(pane), "p", whenEmpty);
  return kernel[pane].map(([number, text], index) => {
    const kind = number === 0 ? "heading" : made[index].length ? "linked" : hasLinks ? "" : "plain";
    const line = add(byId(pane), "div", text, kind);
    const before = kernel[pane][index - 1]?.[0];
    line.classList.toggle("gap", pane === "source" && before > 0 && number > before + 2);
    line.dataset.margin = number || "";
    if (made[index].length) line.onclick = () => choose(made[index], pane);
    return line;
  });
}

function fillCode() {
  if (!kernel.code[0]?.text) {
    add(byId("code"), "p", "The instructions of this target are not known.");
    return [];
  }
  return kernel.code.map(({ label, text, live }, at) => {
    if (label) add(byId("code"), "div", `${label}:`, "heading");
    const line = add(byId("code"), "div", text, "linked");
    line.dataset.margin = `${(16 * at).toString(16).padStart(4, "0")} ${String(live).padStart(3)}`;
    line.onclick = () => choose([at], "code");
    return line;
  });
}

const peak = () => kernel.code.reduce((best, it, at) => (it.live > kernel.code[best].live ? at : best), 0);
const plotHeight = () => Math.max(kernel.registers, kernel.code[peak()]?.live ?? 0) * 1.1 + 1;

function plot() {
  const [svg, count, height] = [document.querySelector("svg"), kernel.code.length, plotHeight()];
  byId("pressure").hidden = !lines.code.length;
  if (!lines.code.length) return;
  svg.setAttribute("viewBox", `0 0 ${count} ${height}`);
  const steps = kernel.code.map(({ live }) => `V${height - live}h1`).join("");
  svg.querySelector(".area").setAttribute("d", `M0 ${height}${steps}V${height}`);
  const level = height - kernel.registers;
  for (const [name, value] of Object.entries({ x2: count, y1: level, y2: level })) {
    svg.querySelector(".limit").setAttribute(name, value);
  }
  document.querySelector("figcaption").textContent =
    `Live registers along the code: at most ${kernel.code[peak()].live}, of ${kernel.registers} allocated (dashed). ` +
    "Click the plot or any line to see what belongs to it.";
  svg.onclick = (event) => {
    const box = svg.getBoundingClientRect();
    const at = Math.floor(((event.clientX - box.left) / box.width) * count);
    choose([Math.max(0, Math.min(count - 1, at))]);
  };
  choose([peak()]);
}

function show(index) {
  kernel = data.kernels[index];
  rows.forEach((row, at) => row.classList.toggle("chosen", at === index));
  byId("kernel").hidden = false;
  byId("name").textContent = `${kernel.row[0]}  ${kernel.row.at(-1)}`;
  PANES.forEach((pane) => byId(pane).replaceChildren());
  lines = {
    source: fillText("source", "No line information. Compile with -lineinfo."),
    ptx: fillText("ptx", "The binary has no PTX for this kernel."),
    code: fillCode(),
  };
  plot();
}

document.title = byId("headline").textContent = data.headline;
fillTable(byId("images"), data.image_headings, data.images);
fillFindings();
const rows = fillTable(byId("kernels").firstChild, data.kernel_headings, data.kernels.map((it) => it.row));
rows.forEach((row, index) => {
  row.tabIndex = 0;
  row.onclick = () => show(index);
  row.onkeydown = (event) => event.key === "Enter" && show(index);
});
byId("filter").oninput = ({ target }) => {
  rows.forEach((row) => (row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase())));
};
if (rows.length) show(Math.max(0, data.kernels.findIndex((it) => it.code[0]?.text)));
