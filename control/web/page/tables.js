// A report as tiles, findings and tables.
import {nodeColour} from "./charts.js";
import {clock, count, element, micros, percent, size, update} from "./format.js";

const MAX_TENANT_ROWS = 12;
const NEAR_LIMIT = 0.9;

const FINDING_TITLES = {
  hot_key: "Hot key", large_key: "Large key", large_reply: "Large reply", spike: "Spike",
  churn: "Churn", misses: "Misses", errors: "Errors", tenant_limit: "At its limit",
};

const byId = id => document.getElementById(id);

function gauge(text, share, isLimit = false) {
  const fill = element("i");
  fill.style.width = `${Math.min(100, Math.round(100 * share) || 0)}%`;
  const isNear = isLimit && share >= NEAR_LIMIT;
  return element("span", "gauge", element("span", isNear ? "bar warn" : "bar", fill),
    element("span", "", text));
}

const shareOf = share => gauge(percent(share), share);

function against(used, limit, format) {
  return limit ? gauge(`${format(used)} of ${format(limit)}`, used / limit, true) : format(used);
}

// A column is [title, classes, content of a row].
function drawTable(id, columns, rows, emptyText) {
  const head = columns.map(([title, classes]) => element("th", classes, title));
  const body = rows.map(row => element("tr", "", ...columns.map(([, classes, content]) => {
    const cell = element("td", classes, content(row));
    if (/wide|name/.test(classes)) cell.title = cell.textContent;
    return cell;
  })));
  if (rows.length === 0) {
    const cell = element("td", "empty", emptyText);
    cell.colSpan = columns.length;
    body.push(element("tr", "", cell));
  }
  update(byId(id), [element("tr", "", ...head), ...body]);
}

export function drawTiles(report, status) {
  const tile = (title, value, detail) => element("div", "card",
    element("span", "muted", title), element("strong", "", value), element("span", "muted", detail));
  const total = (rows, field) => rows.reduce((sum, row) => sum + row[field], 0);
  const holders = report.tenant ? report.tenants.filter(row => row.name === report.tenant)
    : report.nodes ?? report.tenants;
  const isWholeBox = !report.tenant && !report.nodes;
  const limit = report.tenant ? holders[0]?.memory_limit : isWholeBox && status.arena_memory;
  update(byId("tiles"), [
    tile("Requests a second", count(report.requests_per_second),
      report.nodes ? "from clients" : `peak ${count(report.peak_per_second)}`),
    tile("Latency, p99", micros(report.latency.p99_us), `median ${micros(report.latency.p50_us)}`),
    tile("Hit rate", percent(report.hit_rate), `${count(report.evictions)} evictions`),
    tile(report.nodes ? "Keys, with copies" : "Keys", count(total(holders, "keys")),
      `${count(report.unique_keys)} asked for`),
    tile("Memory", size(total(holders, "memory")),
      limit ? `of ${size(limit)}` : "in keys and values"),
    tile("Errors", count(report.errors), `${count(report.throttled)} throttled`),
  ]);
}

export function drawFindings({findings}) {
  const rows = [...findings].sort((a, b) => b.active - a.active).map(finding => element("li", "",
    element("span", finding.active ? "pill warn" : "pill muted",
      FINDING_TITLES[finding.kind] ?? finding.kind),
    element("p", finding.active ? "" : "muted", finding.text),
    element("span", "muted", finding.member ? `${finding.member}, ` : "",
      finding.active ? `since ${clock(finding.since)}` : `ended ${clock(finding.until)}`)));
  update(byId("findings"), rows.length ? rows : [element("li", "muted", "Nothing stands out.")]);
}

const clientName = client => client && (client.name || client.address);

export function drawKeys(report, ranking) {
  const columns = [
    ["Key", "wide code", row => row.truncated ? `${row.key}…` : row.key],
    ["Tenant", "name", row => row.tenant],
  ];
  if (report.nodes) columns.push(["Node", "name", row => row.node]);
  if (ranking === "largest_keys") {
    columns.push(["Type", "", row => row.type], ["Size", "number", row => size(row.bytes)]);
  } else {
    columns.push(
      ["Main client", "name", row => clientName(row.client)],
      ["Requests", "number", row => count(row.requests)],
      ["Traffic", "number", row => size(row.bytes)],
      ["Share", "number", row => shareOf(ranking === "top_keys" ? row.share : row.byte_share)]);
  }
  drawTable("keys", columns, report[ranking], "No key stands out in this window.");
}

export function drawClients(report) {
  drawTable("clients", [
    ["Client", "wide", row => element("span", "", row.name ? `${row.name} ` : "",
      element("span", row.name ? "muted" : "", row.address))],
    ["Tenant", "name", row => row.tenant],
    ["Requests", "number", row => count(row.requests)],
    ["Share", "number", row => shareOf(row.share)],
  ], report.top_clients, "No requests in this window.");
}

export function drawTenants({tenants}, search) {
  const found = tenants.filter(row => row.name.toLowerCase().includes(search.trim().toLowerCase()));
  byId("tenant-count").textContent =
    found.length > MAX_TENANT_ROWS ? `the busiest ${MAX_TENANT_ROWS} of ${found.length}` : "";
  drawTable("tenants", [
    ["Tenant", "wide", row => element("button", "", row.name)],
    ["Share", "number", row => shareOf(row.share)],
    ["Requests a second", "number", row => against(row.requests_per_second, row.rate_limit, count)],
    ["Throttled", "number", row => element("span", row.throttled ? "warn" : "", count(row.throttled))],
    ["Errors", "number", row => count(row.errors)],
    ["Hit rate", "number", row => percent(row.hit_rate)],
    ["p99", "number", row => micros(row.p99_us)],
    ["Keys", "number", row => count(row.keys)],
    ["Memory", "number", row => against(row.memory, row.memory_limit, size)],
    ["Connections", "number", row => against(row.connections, row.connection_limit, count)],
  ], found.slice(0, MAX_TENANT_ROWS), "No tenant has such a name.");
}

export function drawMembers({nodes, proxies, missing, leader}) {
  const named = row => {
    const swatch = element("span", "swatch");
    if (row.role === "node") swatch.style.background = nodeColour(row.index);
    return element("span", "", swatch, row.name,
      element("span", "muted", row.name === leader ? " leader" : ""));
  };
  drawTable("members", [
    ["Member", "wide", named],
    ["Role", "", row => row.role ?? element("span", "bad", "no answer")],
    ["Slots", "number", row => row.slots?.toLocaleString("en")],
    ["Replica slots", "number", row => row.replica_slots?.toLocaleString("en")],
    ["Requests a second", "number", row => count(row.requests_per_second)],
    ["Share", "number", row => row.role === "node" ? shareOf(row.share) : null],
    ["Hit rate", "number", row => percent(row.hit_rate)],
    ["p99", "number", row => micros(row.p99_us)],
    ["Keys", "number", row => count(row.keys)],
    ["Memory", "number", row => size(row.memory)],
  ], [
    ...missing.map(name => ({name})),
    ...nodes.map((row, index) => ({...row, index, role: "node"})),
    ...proxies.map(row => ({...row, role: "proxy"})),
  ], "The cluster has no members yet.");
}
