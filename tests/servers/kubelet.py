"""Stands in for the kubelet in one namespace of a real API server: it runs each container as a process here."""

import base64
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

import httpx2

from tests.servers.greenroom import PROGRAM, eventually
from tests.servers.server import HOST, ROOT, free_port

ENTRYPOINT = json.loads((ROOT / "Dockerfile").read_text().partition("ENTRYPOINT")[2].splitlines()[0])
#: Each pod gets an address of its own on loopback.
ADDRESSES = {name: f"127.0.0.{n}" for n, name in enumerate(("api", "worker", "controller", "dispatcher"), 1)}


class Kubelet:
    def __init__(self, cluster, spawn, folder):
        self.cluster, self.spawn, self.folder, self.jobs = cluster, spawn, folder, []
        self.space = f"support-{free_port()}"
        self.core, self._batch = (f"{api}/namespaces/{self.space}" for api in ("/api/v1", "/apis/batch/v1"))
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.create("/api/v1/namespaces", self.space, {"labels": levels})
        cluster.create(f"{self.core}/serviceaccounts", "default")

    def add_secrets(self, secrets):
        for name, data in secrets.items():
            self.cluster.create(f"{self.core}/secrets", name, stringData=data)

    def listed(self, group, kind):
        """The namespace's objects of this kind, by name."""
        items = self.cluster.get(f"/apis/{group}/v1/namespaces/{self.space}/{kind}")["items"]
        return {each["metadata"]["name"]: each for each in items}

    def helm(self, *words):
        """Runs the hook's job, for which Helm waits."""
        helm, done = self.cluster.helm(*words, f"--namespace={self.space}"), set()

        def has_ended():
            for job in self.listed("batch", "jobs").values():
                if job["metadata"]["uid"] not in done:
                    done.add(job["metadata"]["uid"])
                    assert self.start(job["spec"]["template"]).wait() == 0
                    self._complete(job["metadata"]["name"])
            return helm.poll() is not None

        eventually(has_ended)
        said = helm.communicate()[0]
        assert (helm.returncode, "PodSecurity" in said) == (0, False), said
        return said

    def templates(self):
        listed = [each["spec"]["template"] for each in self.listed("apps", "deployments").values()]
        return {each["spec"]["containers"][0]["name"]: each for each in listed}

    def start(self, template):
        """Only if the API server admits the pod."""
        pod = {"metadata": {"generateName": "pod-"}, "spec": template["spec"]}
        admitted = self.cluster.http.post(f"{self.core}/pods", json=pod)
        assert admitted.status_code == 201, admitted.text
        [container], root = template["spec"]["containers"], self.mount(template)
        assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]["limits"]
        env = {}
        for each in container.get("envFrom", ()):
            env |= self._secret(each["secretRef"]["name"])
        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            address = ADDRESSES.get(container["name"])
            value = self._secret(secret["name"])[secret["key"]] if secret else each.get("value", address)
            env[each["name"]] = value.replace("/etc/", f"{root}/etc/").replace("0.0.0.0", address or "")
        assert container["command"] == ENTRYPOINT and ENTRYPOINT[:-1] == ["tini", "--"]
        args = [each.replace("/etc/", f"{root}/etc/") for each in container["args"]]
        return self.spawn(PROGRAM, *args, **{"GREENROOM_TOKEN": "", "GREENROOM_STEP_EVERY": "0.25"} | env)

    def mount(self, template):
        [container], volumes = template["spec"]["containers"], template["spec"].get("volumes", ())
        root, named = self.folder / container["name"], {each["name"]: each for each in volumes}
        for mount in container.get("volumeMounts", ()):
            folder, volume = root / mount["mountPath"].lstrip("/"), named[mount["name"]]
            folder.mkdir(parents=True, exist_ok=True)
            files = self._secret(volume["secret"]["secretName"]) if "secret" in volume else {}
            if "configMap" in volume:
                files = self.cluster.get(f"{self.core}/configmaps/{volume['configMap']['name']}").get("data")
                if items := volume["configMap"].get("items"):
                    files = {each["path"]: files[each["key"]] for each in items}
            for source in volume.get("projected", {}).get("sources", ()):
                wanted, account = source["serviceAccountToken"], template["spec"].get("serviceAccountName", "default")
                files[wanted["path"]] = self._token(account, wanted["audience"])
            if files:
                self._project(folder, files)
        return root

    def _project(self, folder, files):
        """As the kubelet does: all files change at once, with the link `..data`, and the old ones are removed."""
        data, new = folder / "..data", Path(mkdtemp(prefix="..", dir=folder))
        for name, text in files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_text(text.replace("//greenroom:", f"//{HOST}:"))  # The Service's name.
        old = data.resolve() if data.exists() else None
        (folder / "..data_tmp").symlink_to(new.name)
        (folder / "..data_tmp").replace(data)
        for each in new.iterdir():
            if not (folder / each.name).is_symlink():
                (folder / each.name).symlink_to(f"..data/{each.name}")
        if old:
            shutil.rmtree(old)

    def probe(self, template, kind):
        [container] = template["spec"]["containers"]
        asked, ports = container[kind]["httpGet"], {each["name"]: each["containerPort"] for each in container["ports"]}
        try:
            url = f"http://{ADDRESSES[container['name']]}:{ports[asked['port']]}{asked['path']}"
            return httpx2.get(url, trust_env=False).status_code == 200
        except httpx2.TransportError:
            return False

    def await_probes(self, templates):
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            eventually(lambda kind=kind: all(self.probe(each, kind) for each in templates))

    def _token(self, account, audience):
        asked = {"spec": {"audiences": [audience]}}
        answer = self.cluster.http.post(f"{self.core}/serviceaccounts/{account}/token", json=asked)
        return answer.raise_for_status().json()["status"]["token"]

    def _secret(self, name):
        data = self.cluster.get(f"{self.core}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _complete(self, name):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
        status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
        merge = {"Content-Type": "application/merge-patch+json"}
        self.cluster.http.patch(
            f"{self._batch}/jobs/{name}/status", json={"status": status}, headers=merge
        ).raise_for_status()
        self.jobs.append(name)
