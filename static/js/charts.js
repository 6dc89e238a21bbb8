/* global Chart */
// Draws each <canvas data-chart="ID"> from the JSON in the element with that id.

/** Chart.js gives an axis half of the width at most, and cuts off the start of a label that needs more. */
function fitted(label, { ctx, width }) {
  ctx.font = `${Chart.defaults.font.size}px ${Chart.defaults.font.family}`;
  const fits = (text) => ctx.measureText(text).width <= width / 2 - 20;
  if (fits(label)) return label;
  const letters = [...label];
  while (letters.length && !fits(`${letters.join("")}…`)) letters.pop();
  return `${letters.join("")}…`;
}

/** A CSS colour as the canvas takes it, since that knows neither var() nor light-dark(). */
function resolved(canvas, variable) {
  canvas.style.color = `var(${variable})`;
  return getComputedStyle(canvas).color;
}

function dayName(day, options) {
  return new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC", ...options });
}

function versionMarks(marks, colour) {
  return {
    id: "versionMarks",
    afterDatasetsDraw({ ctx, chartArea, scales, data }) {
      ctx.save();
      ctx.strokeStyle = ctx.fillStyle = colour;
      ctx.font = `600 11px ${Chart.defaults.font.family}`;
      ctx.setLineDash([3, 3]);
      // From the right, so that where labels would collide, the later version keeps its own.
      let freeUntil = chartArea.right;
      for (const [day, label] of Object.entries(marks).reverse()) {
        const x = scales.x.getPixelForValue(data.labels.indexOf(day));
        ctx.beginPath();
        ctx.moveTo(x, chartArea.top - 2);
        ctx.lineTo(x, chartArea.bottom);
        ctx.stroke();
        const { width } = ctx.measureText(label);
        const left = Math.min(x - width / 2, chartArea.right - width);
        if (left + width <= freeUntil) {
          ctx.fillText(label, left, chartArea.top - 7);
          freeUntil = left - 4;
        }
      }
      ctx.restore();
    },
  };
}

function draw(canvas) {
  const { kind, rows, marks = {} } = JSON.parse(document.getElementById(canvas.dataset.chart).textContent);
  const [text, rule, bar, ink] = ["secondary", "border-color", "primary", "emphasis-color"].map((name) =>
    resolved(canvas, `--tblr-${name}`),
  );
  const labels = rows.map(([label]) => label);
  const isDays = kind === "days";
  function tick(index) {
    return isDays ? dayName(labels[index], rows.length > 366 && { year: "numeric" }) : fitted(labels[index], this.chart);
  }
  const names = { grid: { display: false }, border: { color: rule }, ticks: { color: text, callback: tick, maxRotation: 0, autoSkipPadding: isDays ? 24 : 0 } };
  const counts = { beginAtZero: true, grid: { color: rule }, border: { display: false }, ticks: { color: text, precision: 0, maxTicksLimit: 5, maxRotation: 0 } };
  const title = ([{ dataIndex }]) => (isDays ? dayName(labels[dataIndex], { year: "numeric" }) : labels[dataIndex]);
  const footer = ([{ dataIndex }]) => (isDays && marks[labels[dataIndex]] ? `${marks[labels[dataIndex]]} went live` : "");
  new Chart(canvas, {
    type: "bar",
    data: {
      labels,
      datasets: [{ label: "Uses", data: rows.map(([, uses]) => uses), backgroundColor: bar, borderRadius: 3, maxBarThickness: isDays ? 40 : 18 }],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: isDays ? "x" : "y",
      interaction: { mode: "index", axis: isDays ? "x" : "y", intersect: false },
      layout: { padding: { top: Object.keys(marks).length ? 18 : 0 } },
      scales: isDays ? { x: names, y: counts } : { x: counts, y: names },
      plugins: { legend: { display: false }, tooltip: { displayColors: false, callbacks: { title, footer } } },
    },
    plugins: [versionMarks(marks, ink)],
  });
}

function drawAll() {
  for (const chart of Object.values(Chart.instances)) chart.destroy();
  document.querySelectorAll("canvas[data-chart]").forEach(draw);
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
document.fonts.ready.then(drawAll);
document.addEventListener("htmx:afterSettle", drawAll);
new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["data-bs-theme"] });
