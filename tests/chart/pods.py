"""Runs rendered containers as processes, with the cluster's hosts, ports and volumes mapped onto this machine."""

import os
import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.chart.helm import pod_spec
from tests.support.stack import envoy_binary
from tests.support.upstream import call
from tokenbrake.local.processes import LOOPBACK, Process, claim_port, listens
from tokenbrake.local.redis import find_redis


class LocalPods(ExitStack):
    def __init__(self, manifest):
        super().__init__()
        self._manifest = manifest
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._ports = {port: claim_port() for port in (6379, 8080, 9002, 9090)}

    def url(self, port):
        return f"http://{LOOPBACK}:{self._ports[port]}"

    def secret(self, key, name="tokenbrake"):
        return b64decode(self._manifest.one("Secret", name)["data"].get(key, "")).decode()

    def start(self, kind, name):
        """As a kubelet would: init containers in order, then the main one. Returns it, once its probes pass."""
        pod = pod_spec(self._manifest.one(kind, name))
        for container in pod.get("initContainers", []):
            process = self._start(name, pod, container)
            if container.get("restartPolicy") != "Always":
                assert process.wait(30) == 0, process.output()
        [container] = pod["containers"]
        return self._start(name, pod, container)

    def _start(self, pod_name, pod, container):
        places = {"0.0.0.0": LOOPBACK} | {str(port): str(local) for port, local in self._ports.items()}
        for service in self._manifest.all("Service"):
            places[f"{service['metadata']['name']}.brakes.svc.cluster.local"] = LOOPBACK
        for mount in container.get("volumeMounts", []):
            places[mount["mountPath"]] = str(self._volume(pod_name, pod, mount["name"]))
        pattern = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, places))})\b")

        def here(text):
            return pattern.sub(lambda found: places[found[0]], text)

        env = {each["name"]: here(self._value(each)) for each in container.get("env", [])}
        args = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], here(each)) for each in container["args"]]
        env["PATH"] = os.environ["PATH"]
        command = {"redis": [find_redis(), "--bind", LOOPBACK], "envoy": [envoy_binary()]}.get(
            container["name"], [sys.executable, "-m", "tokenbrake"]
        )
        process = Process(container["name"], command + args, self._folder / f"{pod_name}-{container['name']}.log", env)
        self.callback(process.kill)
        process.start()
        probes = [container[key] for key in ("startupProbe", "livenessProbe", "readinessProbe") if key in container]
        process.wait_until(lambda: all(self._passes(probe, container, here, env) for probe in probes))
        return process

    def _volume(self, pod_name, pod, name):
        folder = self._folder / pod_name / name
        folder.mkdir(parents=True, exist_ok=True)
        for volume in pod.get("volumes", []):
            if volume["name"] == name and "configMap" in volume:
                for file, text in self._manifest.one("ConfigMap", volume["configMap"]["name"])["data"].items():
                    (folder / file).write_text(text)
        return folder

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        source = variable["valueFrom"]["secretKeyRef"]
        value = self.secret(source["key"], source["name"])
        assert value or source.get("optional"), f"the Secret lacks {source['key']}"
        return value

    def _passes(self, probe, container, here, env):
        if "exec" in probe:
            return (
                subprocess.run(list(map(here, probe["exec"]["command"])), env=env, capture_output=True).returncode == 0
            )
        target = probe.get("httpGet") or probe["tcpSocket"]
        [port] = [each["containerPort"] for each in container["ports"] if target["port"] in each.values()]
        if "tcpSocket" in probe:
            return listens((LOOPBACK, self._ports[port]))
        with suppress(OSError):
            return call(self.url(port) + target["path"], None).status == 200
        return False
