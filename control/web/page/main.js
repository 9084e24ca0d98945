// Polls the daemon, and draws what it says.
import {drawHistory, drawMap} from "./charts.js";
import {duration, update} from "./format.js";
import {
  drawClients, drawFindings, drawKeys, drawMembers, drawTenants, drawTiles,
} from "./tables.js";

const PATIENCE_MS = 8000;
// Each cluster report is gathered through etcd.
const CLUSTER_PERIOD_MS = 5000;

const byId = id => document.getElementById(id);

let shown = null; // {report, status}
let clusterAnswer = null; // {query, askedAt, report}
let turn = 0;
let timer;

// The reply, which may hold an `error`. Throws if the daemon is out of reach.
async function ask(path) {
  // A relative URL would inherit any password in the page's own, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  return (await fetch(url, {signal: AbortSignal.timeout(PATIENCE_MS)})).json();
}

async function askCluster(query) {
  const now = performance.now();
  if (clusterAnswer?.query !== query || now - clusterAnswer.askedAt >= CLUSTER_PERIOD_MS) {
    clusterAnswer = {query, askedAt: now, report: ask(`api/cluster/insight?${query}`)};
  }
  return clusterAnswer.report;
}

function drawHealth(text, tone, trouble = "") {
  byId("health").textContent = text;
  byId("health").className = `pill ${tone}`;
  byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
}

function drawIdentity(status) {
  document.title = `Shrike ${status.address}`;
  byId("identity").textContent = [
    `${status.role} ${status.address}`, `version ${status.version}`,
    `up ${duration(status.uptime_seconds)}`,
  ].join(" · ");
  byId("scope").hidden = !status.in_cluster;
}

function listTenants(tenants) {
  const menu = byId("tenant");
  const names = tenants.map(row => row.name).sort();
  update(menu, [new Option("All tenants", ""), ...names.map(name => new Option(name, name))]);
}

function drawCluster(report) {
  byId("cluster").hidden = !report.nodes;
  for (const note of document.querySelectorAll(".box-only")) {
    note.textContent = report.nodes ? "on this box" : "";
  }
  if (!report.nodes) return;
  const nodes = [...report.nodes].sort((a, b) => a.name.localeCompare(b.name));
  const skew = report.skew ? ` · skew ${report.skew.toFixed(2)} (busiest node over the mean)` : "";
  byId("cluster-summary").textContent = `epoch ${report.epoch}${skew}`;
  drawMap(byId("map"), report.map, nodes.map(node => node.name));
  drawMembers({...report, nodes});
}

function drawReport() {
  if (!shown) return;
  const {report, status} = shown;
  drawTiles(report, status);
  drawFindings(report);
  drawCluster(report);
  drawKeys(report, byId("ranking").value);
  drawClients(report);
  drawTenants(report, byId("search").value);
}

async function load(myTurn) {
  const seconds = Number(byId("seconds").value);
  const tenant = byId("tenant").value;
  const query = String(new URLSearchParams(tenant ? {seconds, tenant} : {seconds}));
  const [health, status, local, history] = await Promise.all(
    ["health", "api/status", `api/insight?${query}`, `api/history?${query}`].map(ask));
  if (!status.error) drawIdentity(status);
  const wantsCluster = !byId("scope").hidden && byId("scope").value === "cluster";
  const cluster = wantsCluster ? await askCluster(query) : null;
  const problems = status.in_cluster ? (await ask("api/cluster")).problems ?? [] : [];
  if (myTurn !== turn) return;

  if (!health.healthy) drawHealth("Down", "bad", `This box is not serving: ${health.error}.`);
  else if (problems.length) drawHealth("Cluster trouble", "warn", problems.join(" · "));
  else if (cluster?.error) drawHealth("Serving", "good", `Showing this box only: ${cluster.error}.`);
  else drawHealth("Serving", "good");
  document.querySelector("main").classList.remove("stale");
  if (local.error) { // as when the tenant has been removed
    if (health.healthy) drawHealth("Serving", "good", `No report: ${local.error}.`);
    byId("tenant").value = "";
    return;
  }
  shown = {report: cluster && !cluster.error ? cluster : local, status};
  if (!tenant) listTenants(local.tenants);
  drawHistory(history, seconds);
  drawReport();
}

async function refresh() {
  clearTimeout(timer);
  const myTurn = ++turn;
  try {
    if (!document.hidden) await load(myTurn);
  } catch (error) {
    if (myTurn !== turn) return;
    drawHealth("No contact", "bad",
      `The control daemon does not answer (${error.message}). These figures are old; still trying.`);
    document.querySelector("main").classList.add("stale");
  }
  // A long window changes slowly, and costs the daemon more.
  if (myTurn === turn) timer = setTimeout(refresh, byId("seconds").value > 300 ? 5000 : 1000);
}

for (const id of ["scope", "tenant", "seconds"]) byId(id).addEventListener("change", refresh);
for (const id of ["ranking", "search"]) byId(id).addEventListener("input", drawReport);
byId("tenants").addEventListener("click", ({target}) => {
  if (target.tagName !== "BUTTON") return;
  byId("tenant").value = target.textContent;
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
