"""The rules and the dashboard, against a real Prometheus."""

import json
import math
import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
import yaml

from tests.kafka.deployment import ROOT, eventually
from tests.kafka.sky import Sky
from tests.monitor.workers import free_ports

pytestmark = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs prometheus and promtool on PATH",
)

FOLDER = ROOT / "deploy" / "prometheus"
RULES = [
    rule for group in yaml.safe_load((FOLDER / "rules.yaml").read_text())["groups"] for rule in group["rules"]
]
ALERTS = {rule["alert"] for rule in RULES if "alert" in rule}
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/snbroker.json").read_text())
GRAFANA_VARIABLES = {"$job": "snbroker", "$worker": ".*", "$__rate_interval": "1m", "$__range": "30m"}


@pytest.mark.parametrize(
    "arguments",
    ["check config local.yaml containers.yaml", "check rules rules.yaml", "test rules rules-test.yaml"],
)
def test_promtool(arguments):
    done = subprocess.run(["promtool", *arguments.split()], cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_fires_in_a_unit_test_and_is_in_the_runbook():
    tests = yaml.safe_load((FOLDER / "rules-test.yaml").read_text())["tests"]
    assert {
        case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]
    } == ALERTS
    assert set(re.findall(r"^\| `(Snbroker\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)) == ALERTS


@contextmanager
def prometheus(folder, ports, portal_port):
    """With the shipped local configuration, but these ports and a quicker pace. Gives a query function."""
    config = yaml.safe_load((FOLDER / "local.yaml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{port}" for port in ports]
    config["scrape_configs"][1]["static_configs"][0]["targets"] = [f"127.0.0.1:{portal_port}"]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports()}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        """The values that are numbers; none while Prometheus is starting or if it rejects the query."""
        try:
            answer = json.load(
                direct.open(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
            )
        except OSError:
            return []
        values = [float(series["value"][1]) for series in answer["data"]["result"]]
        return [value for value in values if math.isfinite(value)]

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", "--log.level=warn", *options], cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def panel_queries():
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield re.sub(r"\$\w+", lambda variable: GRAFANA_VARIABLES[variable[0]], target["expr"])


@pytest.mark.kafka
def test_two_workers_fill_every_panel_and_are_missed_when_they_stop(deployment, tmp_path):
    port = deployment.settings["http"]["port"] = free_ports(3)
    payloads = [*Sky().payloads, b"not an alert"]
    deployment.create_input()
    deployment.settings["portal"] = {"port": port + 2}
    (tmp_path / "watch.csv").write_text("ra,dec\n1,2\n")
    deployment.settings["catalogues"] = [{"name": "watch", "file": str(tmp_path / "watch.csv")}]
    deployment.add_filter("none", "revision < 0", notify=f"json://127.0.0.1:{port}")
    workers = deployment.start("--workers", 2, portal=True)
    with prometheus(tmp_path, [port, port + 1], port + 2) as query:
        eventually(lambda: query("sum(snbroker_ready) == 2 and min(snbroker_partitions) > 0"), every=0.3)
        deployment.send(payloads, partitions=3)
        eventually(lambda: query(f"sum(snbroker_alerts_total) >= {len(payloads)}"), every=0.3)

        eventually(
            lambda: query("snbroker_archive_records_total > 0 and snbroker_archive_retention_seconds < Inf"),
            every=0.3,
        )
        assert [expression for expression in panel_queries() if not query(expression)] == []
        watched = {
            name for rule in RULES for name in re.findall(r"\b(?:snbroker|process)_\w+\b(?!:)", rule["expr"])
        }
        assert [name for name in watched if not query(name)] == []
        for metrics in (workers.get("/metrics"), workers.get("/metrics", "portal")):
            subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)

        # Pending rather than firing: the unit tests cover the minute between the two.
        missed = 'ALERTS{alertname="SnbrokerDown"}'
        eventually(lambda: not query(missed), every=0.3)
        assert workers.stop() == 0
        eventually(lambda: query(missed), every=0.3)
