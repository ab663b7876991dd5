// Brings each widget to life from the JSON that page.py put inside it.

const WIDGETS = {
  table: (...given) => new TableWidget(...given),
  chart: chartWidget,
  explorer: explorerWidget,
};
const MANY_TABLES = 8; // with more, the browser lays out only those in view

const hosts = [...document.querySelectorAll("[data-widget]")];
document.body.classList.toggle("crowded", hosts.filter((host) => host.dataset.widget === "table").length > MANY_TABLES);
for (const host of hosts) {
  const [data, more] = host.children;
  WIDGETS[host.dataset.widget](host, JSON.parse(data.textContent), more && (() => JSON.parse(more.textContent)));
}
