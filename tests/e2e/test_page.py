"""The page, in headless Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from harness import PATIENCE, wait_until
from monitored import AWKWARD_KEY, AWKWARD_KEY_TEXT, AWKWARD_NAME, Site, add_tenant, hammer

pytestmark = pytest.mark.unsanitized

# Turns a lone node's answers into those of a cluster, in the form that docs/insight.md gives.
AS_CLUSTER = """
const realFetch = window.fetch;
window.fetch = async url => {
  const body = await (await realFetch(String(url).replace("/cluster/", "/"))).json();
  const node = (name, share) => ({name, share, requests_per_second: 9e3 * share, hit_rate: null,
    keys: 5, memory: 900, p99_us: 20, slots: 8192, replica_slots: 8192});
  if (url.pathname === "/api/status") body.in_cluster = true;
  if (url.pathname === "/api/cluster/insight") Object.assign(body, {
    epoch: 12, leader: "node1", skew: 1.5, missing: ["proxy2"],
    top_keys: body.top_keys.map(row => ({...row, node: "node2"})),
    nodes: [node("node2", 0.75), node("node1", 0.25)],
    proxies: [{name: "proxy1", requests_per_second: 9e3, p99_us: 80}],
    map: [{first: 0, last: 8191, primary: "node1", replicas: ["node2"]},
          {first: 8192, last: 16383, primary: "node2", replicas: ["node1"]}]});
  return Response.json(body);
};
"""


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "window-size=1280,900", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


@pytest.fixture(scope="module")
def browser():
    with start_browser() as driver:
        yield driver


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).textContent",
                                  selector)


def await_text(browser, selector, text, hurry=True):
    if hurry:  # the page then asks at once
        browser.execute_script("document.dispatchEvent(new Event('visibilitychange'))")
    wait_until(lambda: text in text_of(browser, selector), PATIENCE)


def test_the_page_follows_a_node_from_idle_to_busy_to_gone(browser, start_node):
    node = start_node("--no-auth", "--http", "127.0.0.1:9000", transport="listen", control=True)
    site = Site(node)
    browser.get(site.url)
    await_text(browser, "#keys", "No key stands out", hurry=False)
    assert text_of(browser, "#health") == "Serving"
    assert not {"NaN", "undefined", "null"} & set(browser.find_element(By.TAG_NAME, "body")
                                                  .text.replace("%", " ").split())

    hammer(add_tenant(node, "ads"), AWKWARD_KEY, 1000)
    hammer(node.client(), "long" * 10_000, 100)
    await_text(browser, "#keys", "longlong", hurry=False)
    assert AWKWARD_KEY_TEXT in text_of(browser, "#keys")
    assert AWKWARD_NAME in text_of(browser, "#clients")
    assert browser.find_elements(By.CSS_SELECTOR, "main img, main b") == []
    wait_until(lambda: browser.execute_script(
        "return Chart.getChart('traffic').data.datasets[0].data.some(point => point.y >= 500)"))

    Select(browser.find_element(By.ID, "tenant")).select_by_value("ads")
    wait_until(lambda: "longlong" not in text_of(browser, "#keys"), PATIENCE)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False})
    wait_until(lambda: browser.execute_script("return document.body.scrollWidth <= innerWidth"))
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(entry["name"].startswith(site.url) for entry in loaded)
    assert browser.get_log("browser") == []

    browser.execute_script(AS_CLUSTER)
    await_text(browser, "#cluster-summary", "skew 1.50")
    assert "node2" in text_of(browser, "#keys") and "no answer" in text_of(browser, "#members")

    node.daemon.stop()
    await_text(browser, "#health", "No contact")
    node.start_daemon()
    await_text(browser, "#health", "Serving")
    node.kill()
    await_text(browser, "#health", "Down")
