"""What the tests of the HTTP server, the page and top share."""

import http.client
import json
import re
from urllib.parse import urlsplit

from harness import PATIENCE, ROOT, wait_until

ALERTS = ROOT / "scripts/packaging/alerts.yml"
AWKWARD_KEY = b'<img src=x>"\\\n\x1b[2J\xff\xe6\x97\xa5'
AWKWARD_KEY_TEXT = '<img src=x>"\\\\\\x0a\\x1b[2J\\xff\u65e5'
AWKWARD_NAME = "<b>feed</b>"


class Site:
    """A daemon's HTTP server."""

    def __init__(self, node):
        self.url = node.ctl_json("status")["http"]
        self.port = urlsplit(self.url).port

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def get(self, path, method="GET", body=None, **headers):
        """The response, with its body in `text`. An underscore in a header's name is a dash."""
        connection = self.connect()
        connection.request(method, path, body,
                           {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def json(self, path, status=200):
        response = self.get(path)
        assert response.status == status, response.text
        return json.loads(response.text)

    def metrics(self):
        lines = self.get("/metrics").text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def metric_names(self):
        return {series.partition("{")[0] for series in self.metrics()}


def alerted_metrics():
    """The names in the package's alert rules."""
    return set(re.findall(r"shrike_\w+", ALERTS.read_text()))


def add_tenant(node, name):
    node.ctl("tenant", "add", name, "--password-file", "-", input="a tenant's password")
    return node.client(username=name, password="a tenant's password", client_name=AWKWARD_NAME)


def hammer(client, key, count):
    with client.pipeline(transaction=False) as pipeline:
        for _ in range(count):
            pipeline.get(key)
        pipeline.execute()


def await_top_key(node, text):
    wait_until(lambda: text in [row["key"] for row in node.ctl_json("insight")["top_keys"]],
               PATIENCE)
