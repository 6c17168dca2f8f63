"""The chart on a real API server. The test stands in for the kubelet, and runs each container as a process here."""

import base64
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

import httpx2
import pytest
from pydantic import ByteSize, TypeAdapter
from ruamel.yaml import YAML

from shadow.agents.pool import SHARED_WORKERS
from shadow.settings import AgentSettings
from tests.conftest import running
from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import CONTRACT
from tests.servers.greenroom import PROGRAM, TOKEN, eventually
from tests.servers.kafka import PASSWORD, USER
from tests.servers.kubernetes import Etcd, Kubernetes
from tests.servers.postgres import SecurePostgres
from tests.servers.server import HOST, ROOT, free_port

CHART, SPACE = ROOT / "helm", "support"
CORE, APPS, JOBS = (f"{api}/namespaces/{SPACE}" for api in ("/api/v1", "/apis/apps/v1", "/apis/batch/v1"))
ENTRYPOINT = json.loads((ROOT / "Dockerfile").read_text().partition("ENTRYPOINT")[2].splitlines()[0])
#: Each pod gets an address of its own on loopback.
ADDRESSES = {name: f"127.0.0.{n}" for n, name in enumerate(("api", "worker", "controller", "dispatcher"), 1)}


@pytest.fixture(scope="module")
def cluster():
    with running(Etcd()) as etcd, running(Kubernetes(etcd)) as cluster:
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.create("/api/v1/namespaces", SPACE, {"labels": levels})
        cluster.create(f"{CORE}/serviceaccounts", "default")
        anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        for kind in ("ServiceMonitor", "PrometheusRule"):
            names, group = {"kind": kind, "plural": f"{kind.lower()}s"}, "monitoring.coreos.com"
            versions = [{"name": "v1", "served": True, "storage": True, "schema": anything}]
            spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
            cluster.create(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", f"{names['plural']}.{group}", spec=spec
            )
        yield cluster


@pytest.fixture
def secure_postgres():
    with running(SecurePostgres()) as server:
        yield server


class Kubelet:
    def __init__(self, cluster, spawn, folder):
        self.cluster, self.spawn, self.folder, self.jobs = cluster, spawn, folder, []

    def helm(self, *words):
        """Runs the hook's job, for which Helm waits."""
        helm, done = self.cluster.helm(*words, f"--namespace={SPACE}"), set()

        def has_ended():
            for job in self.cluster.get(f"{JOBS}/jobs")["items"]:
                if job["metadata"]["uid"] not in done:
                    done.add(job["metadata"]["uid"])
                    assert self.start(job["spec"]["template"]).wait() == 0
                    self._complete(job["metadata"]["name"])
            return helm.poll() is not None

        eventually(has_ended)
        said = helm.communicate()[0]
        assert (helm.returncode, "PodSecurity" in said) == (0, False), said

    def templates(self):
        listed = [each["spec"]["template"] for each in self.cluster.get(f"{APPS}/deployments")["items"]]
        return {each["spec"]["containers"][0]["name"]: each for each in listed}

    def start(self, template):
        """Only if the API server admits the pod."""
        pod = {"metadata": {"generateName": "pod-"}, "spec": template["spec"]}
        admitted = self.cluster.http.post(f"{CORE}/pods", json=pod)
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
                files = self.cluster.get(f"{CORE}/configmaps/{volume['configMap']['name']}")["data"]
                if items := volume["configMap"].get("items"):
                    files = {each["path"]: files[each["key"]] for each in items}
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

    def _secret(self, name):
        data = self.cluster.get(f"{CORE}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _complete(self, name):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
        status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
        merge = {"Content-Type": "application/merge-patch+json"}
        self.cluster.http.patch(f"{JOBS}/jobs/{name}/status", json={"status": status}, headers=merge).raise_for_status()
        self.jobs.append(name)


def test_it_installs_upgrades_and_rolls_back_and_what_it_renders_does_the_work(
    cluster, kafka, secure_postgres, spawn, desk, tmp_path
):
    for name, data in {
        "greenroom-database": {"url": f"{secure_postgres.create_database()}?sslmode=verify-full"},
        "database-ca": {"ca.crt": secure_postgres.ca},
        "greenroom-admin": {"token": TOKEN},
        "greenroom-dispatcher": {"GREENROOM_TOKEN": TOKEN, "DESK_KEY": "may-write"},
        "kafka-login": {"username": USER, "password": PASSWORD},
        "kafka-ca": {"ca.crt": kafka.ca.read_text()},
    }.items():
        cluster.create(f"{CORE}/secrets", name, stringData=data)
    name, topic, ports = (
        f"charted-{free_port()}",
        kafka.create_topic(),
        {each: free_port() for each in ("http", "gateway", "metrics")},
    )
    agent = {"kind": "python", "call": "desk.agent:reply", "version": "v1"}
    contract = CONTRACT | live_contract() | {"name": name, "agent": agent, "inputs": {"tasks": {"topic": topic}}}
    tool = {"url": desk.url, "headers": {"Authorization": "Bearer ${DESK_KEY}"}}
    values = {
        "contracts": {"replies.yaml": json.dumps(contract)},
        "files": {
            "desk/agent.py": "from desk.rules.agent import ANSWER\ndef reply(task, tools):\n    return ANSWER\n",
            "desk/rules/agent.py": f"# <5 €> 🧾\nANSWER = {{'actions': {refund('1')['decision']['actions']}}}\n",
        },
        "database": {"caSecretName": "database-ca"},
        "kafka": {
            "brokers": kafka.secure_address,
            "sasl": "SCRAM-SHA-512",
            "loginSecretName": "kafka-login",
            "caSecretName": "kafka-ca",
            "tls": True,
        },
        "dispatcher": {"enabled": True, "config": {"rollouts": [name], "tools": {"refund": tool}}},
        "ports": ports,
        "worker": {"autoscaling": {"enabled": True}},
        "ingress": {"enabled": True, "host": "greenroom.example.com", "tlsSecretName": "tls"},
        "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
    }
    (file := tmp_path / "values.json").write_text(json.dumps(values, ensure_ascii=False))
    kubelet = Kubelet(cluster, spawn, tmp_path)

    kubelet.helm("install", "greenroom", CHART, f"--values={file}")

    templates = kubelet.templates()
    processes = [kubelet.start(each) for each in templates.values()]
    roles = [templates[role] for role in ("api", "worker", "controller")]
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        eventually(lambda kind=kind: all(kubelet.probe(each, kind) for each in roles))
    kafka.produce(topic, [{"id": "1"}])
    assert eventually(lambda: desk.requests)[0].headers["Authorization"] == "Bearer may-write"
    assert not any("greenroom-dispatcher" in json.dumps(each) for each in roles)
    assert "greenroom-database" not in json.dumps(templates["dispatcher"])
    metrics = httpx2.get(f"http://{ADDRESSES['worker']}:{ports['metrics']}/metrics", trust_env=False)
    assert "greenroom_ready 1.0" in metrics.text
    [policy] = cluster.get(f"/apis/networking.k8s.io/v1/namespaces/{SPACE}/networkpolicies")["items"]
    [rule], [labels] = (
        policy["spec"]["egress"],
        [each["podSelector"]["matchLabels"] for each in policy["spec"]["egress"][0]["to"]],
    )
    assert [role for role, each in templates.items() if labels.items() <= each["metadata"]["labels"].items()] == [
        "worker"
    ]
    assert rule["ports"] == [{"protocol": "TCP", "port": ports["gateway"]}]

    def revisions(remounted):
        assert kubelet.templates() == templates, "no pod is restarted for a contract"
        for each in remounted:
            kubelet.mount(each)
        url = f"http://{HOST}:{ports['http']}/v1/rollouts/{name}/audit?event=revised"
        return lambda: httpx2.get(url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False).json()

    changed = contract | {"outcome_window": "5d"}
    file.write_text(json.dumps(values | {"contracts": {"replies.yaml": json.dumps(changed)}}, ensure_ascii=False))
    kubelet.helm("upgrade", "greenroom", CHART, f"--values={file}")
    eventually(revisions(remounted=roles), lambda events: len(events) == 2)
    kubelet.helm("rollback", "greenroom")
    # The hook does not wait for any pod's files to change.
    assert [each["actor"] for each in revisions(remounted=[])()] == ["helm", "greenroom", "greenroom"]

    for process in processes:
        process.terminate()
    assert [process.wait(45) for process in processes] == [0] * 4
    assert kubelet.jobs == ["greenroom-migration"] * 3 + ["greenroom-revert"]


def test_a_worker_has_room_for_all_that_its_agent_may_use():
    limit = YAML(typ="safe").load(CHART / "values.yaml")["worker"]["resources"]["limits"]["memory"]
    processes, each = max(SHARED_WORKERS, 4), AgentSettings.model_fields["memory"].default
    assert TypeAdapter(ByteSize).validate_python(f"{limit}B") >= processes * each + 2**29


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster):
    pod = {"metadata": {"name": "loose"}, "spec": {"containers": [{"name": "loose", "image": "greenroom"}]}}
    assert "violates PodSecurity" in cluster.http.post(f"{CORE}/pods", json=pod).text


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("wroker.replicas=2", "wroker"),
        ("kafka.brokers=kafka", "brokers"),
        ("ingress.enabled=true", "host"),
        ("oidc.issuer=x", "audience"),
        (r"files.a/\.\./\.\./b=x", "a/../../b"),
    ],
)
def test_the_schema_names_a_wrong_value(cluster, setting, cause):
    helm = cluster.helm("template", CHART, f"--set={setting}")
    assert (cause in helm.communicate()[0], helm.returncode) == (True, 1)
