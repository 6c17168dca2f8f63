"""The chart on a real API server, with the commands that it renders running as processes here."""

import json
import shutil
import ssl
from urllib.parse import parse_qs

import httpx2
import pytest
from pydantic import ByteSize, TypeAdapter
from ruamel.yaml import YAML

from shadow.agents.pool import SHARED_WORKERS
from shadow.settings import AgentSettings
from tests.conftest import running
from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import CONTRACT, write_contract
from tests.servers.greenroom import TOKEN, eventually, run
from tests.servers.kafka import PASSWORD, USER
from tests.servers.kubelet import ADDRESSES, Kubelet
from tests.servers.kubernetes import Etcd, Kubernetes
from tests.servers.monitoring import Prometheus
from tests.servers.openid_provider import CLIENT_SECRET, OpenIdProvider
from tests.servers.postgres import SecurePostgres
from tests.servers.server import HOST, ROOT, free_port
from tests.servers.token_issuer import AUDIENCE, CLIENT, SCOPE, SECRET, TokenIssuer

CHART, SITE = ROOT / "helm", "greenroom.example.com"
TEAMS_AGENT = """
import json, pathlib

def reply(task, tools):
    return json.loads(pathlib.Path(__file__).with_name("answer.json").read_text())
"""


@pytest.fixture(scope="module")
def cluster(kafka):
    """The broker trusts the tokens of its service accounts."""
    with running(Etcd()) as etcd, running(Kubernetes(etcd, kafka.signing_key)) as cluster:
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


@pytest.fixture
def kubelet(cluster, spawn, tmp_path):
    return Kubelet(cluster, spawn, tmp_path)


@pytest.fixture
def ports():
    return {each: free_port() for each in ("http", "gateway", "metrics")}


@pytest.fixture
def given(tmp_path):
    """Turns values into Helm's flag for them."""

    def given(values):
        (file := tmp_path / "values.json").write_text(json.dumps(values, ensure_ascii=False))
        return f"--values={file}"

    return given


class Ingress(httpx2.HTTPTransport):
    """Hands what is asked of the site to the API, without TLS."""

    def __init__(self, port):
        super().__init__()
        self._api = {"scheme": "http", "host": ADDRESSES["api"], "port": port}

    def handle_request(self, request):
        url = request.url.copy_with(**self._api)
        return super().handle_request(httpx2.Request(request.method, url, headers=request.headers))


def rendered(cluster, *words):
    helm = cluster.helm("template", "greenroom", *words)
    said = helm.communicate()[0]
    assert helm.returncode == 0, said
    return {(each["kind"], each["metadata"]["name"]): each for each in YAML(typ="safe").load_all(said) if each}


def test_it_installs_upgrades_and_rolls_back_and_what_it_renders_does_the_work(
    kubelet, kafka, secure_postgres, desk, ports, given
):
    secrets = {
        "greenroom-database": {"url": f"{secure_postgres.create_database()}?sslmode=verify-full"},
        "database-ca": {"ca.crt": secure_postgres.ca},
        "greenroom-admin": {"token": TOKEN},
        "greenroom-dispatcher": {"GREENROOM_TOKEN": TOKEN, "DESK_KEY": "may-write"},
        "kafka-login": {"username": USER, "password": PASSWORD},
        "kafka-ca": {"ca.crt": kafka.ca.read_text()},
    }
    kubelet.add_secrets(secrets)
    name, topic = f"charted-{free_port()}", kafka.create_topic()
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
        "ingress": {"enabled": True, "host": SITE, "tlsSecretName": "tls"},
        "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
    }

    kubelet.helm("install", "greenroom", CHART, given(values))

    templates = kubelet.templates()
    processes = [kubelet.start(each) for each in templates.values()]
    roles = [templates[role] for role in ("api", "worker", "controller")]
    kubelet.await_probes(templates.values())
    kafka.produce(topic, [{"id": "1"}])
    assert eventually(lambda: desk.requests)[0].headers["Authorization"] == "Bearer may-write"
    assert not any("greenroom-dispatcher" in json.dumps(each) for each in roles)
    assert "greenroom-database" not in json.dumps(templates["dispatcher"])
    scraped = kubelet.cluster.get(f"{kubelet.core}/services/greenroom-metrics")["spec"]
    for role, gauge in {"worker": "greenroom_ready", "dispatcher": "greenroom_dispatch_ready"}.items():
        [container], [port] = templates[role]["spec"]["containers"], scraped["ports"]
        [number] = [each["containerPort"] for each in container["ports"] if each["name"] == port["targetPort"]]
        assert scraped["selector"].items() <= templates[role]["metadata"]["labels"].items()
        assert f"{gauge} 1.0" in httpx2.get(f"http://{ADDRESSES[role]}:{number}/metrics", trust_env=False).text
    rules = kubelet.listed("monitoring.coreos.com", "prometheusrules").values()
    assert [each["spec"]["groups"][0]["name"] for each in rules] == ["greenroom", "greenroom-dispatcher"]
    [policy] = kubelet.listed("networking.k8s.io", "networkpolicies").values()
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

    changed = {"contracts": {"replies.yaml": json.dumps(contract | {"outcome_window": "5d"})}}
    kubelet.helm("upgrade", "greenroom", CHART, given(values | changed))
    eventually(revisions(remounted=roles), lambda events: len(events) == 2)
    kubelet.helm("rollback", "greenroom")
    # The hook does not wait for any pod's files to change.
    assert [each["actor"] for each in revisions(remounted=[])()] == ["helm", "greenroom", "greenroom"]

    for process in processes:
        process.terminate()
    assert [process.wait(45) for process in processes] == [0] * 4
    assert kubelet.jobs == ["greenroom-migration"] * 3 + ["greenroom-revert"]


def test_a_team_applies_its_rollout_to_a_release_with_no_contract_and_a_rollback_leaves_it_alone(
    kubelet, kafka, postgres_url, desk, ports, given, tmp_path
):
    kubelet.add_secrets({"greenroom-database": {"url": postgres_url}, "greenroom-admin": {"token": TOKEN}})
    kubelet.add_secrets({"kafka-ca": {"ca.crt": kafka.ca.read_text()}})
    kubelet.cluster.create(f"{kubelet.core}/serviceaccounts", "dispatcher")
    name, tasks, grants = f"billing-{free_port()}", kafka.create_topic(), kafka.create_topic()
    answer = {"actions": refund("1")["decision"]["actions"]}
    files = {f"{name}/agent.py": TEAMS_AGENT, f"{name}/answer.json": json.dumps(answer)}
    oauth = {"serviceAccountAudience": AUDIENCE, "extensions": {"cluster": "a", "pools": "b,c"}}
    config = {"rollouts": [name], "topic": grants, "concurrency": 3, "tools": {"refund": {"url": desk.url}}}
    values = {
        "example": False,
        "rollouts": {"files": files},
        "kafka": {"brokers": kafka.oauth_address, "caSecretName": "kafka-ca", "sasl": "OAUTHBEARER", "oauth": oauth},
        "dispatcher": {"enabled": True, "config": config, "serviceAccountName": "dispatcher"},
        "networkPolicy": {"metricsNamespaces": ["monitoring"]},
        "ports": ports,
    }

    def ask(token, *words):
        done = run(*words, cwd=tmp_path, GREENROOM_URL=f"http://{HOST}:{ports['http']}", GREENROOM_TOKEN=token)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    kubelet.helm("install", "greenroom", CHART, given(values))

    templates = kubelet.templates()
    roles = [templates[role] for role in ("api", "worker", "controller")]
    processes = [kubelet.start(each) for each in roles]
    kubelet.await_probes(roles)
    agent = {"kind": "python", "call": "agent:reply", "version": "v1"}
    terms = live_contract() | {"name": name, "agent": agent, "inputs": {"tasks": {"topic": tasks}}}
    contract = write_contract(tmp_path, **terms, outputs={"actions": grants})
    team = ask(TOKEN, "token", "add", "team", "--role=operator", "--rollout", name)
    (tmp_path / "allowance.yaml").write_text(ask(team, "allowance", "of", contract))
    ask(TOKEN, "allowance", "set", "allowance.yaml")
    assert "is a new rollout" in ask(team, "apply", contract)
    token = ask(TOKEN, "token", "add", "dispatcher", "--role=dispatcher", "--rollout", name)
    kubelet.add_secrets({"greenroom-dispatcher": {"GREENROOM_TOKEN": token}})
    processes.append(kubelet.start(templates["dispatcher"]))
    kubelet.await_probes([templates["dispatcher"]])
    kafka.produce(tasks, [{"id": "1"}])
    eventually(lambda: [each.json for each in desk.requests] == [{"amount": 5}])
    assert "3 at once" in (tmp_path / "log").read_text()

    rules = kubelet.listed("networking.k8s.io", "networkpolicies")["greenroom-metrics"]["spec"]["ingress"]
    limited = {port["port"]: "from" in rule for rule in rules for port in rule["ports"]}
    assert limited == {ports["http"]: False, ports["gateway"]: False, ports["metrics"]: True}

    kubelet.helm("upgrade", "greenroom", CHART, given(values | {"rollouts": {"files": files | {"other/a.py": ""}}}))
    assert [role for role, each in kubelet.templates().items() if each != templates[role]] == ["worker"]
    changed = write_contract(tmp_path, **terms, outputs={"actions": grants}, outcome_window="5d")
    assert "Revision 2" in ask(team, "apply", changed)
    kubelet.helm("rollback", "greenroom")
    assert kubelet.templates() == templates
    assert "already, as revision 2" in ask(team, "diff", changed)

    for process in processes:
        process.terminate()
    assert [process.wait(45) for process in processes] == [0] * 4
    assert kubelet.jobs == ["greenroom-migration"] * 3


def test_a_person_logs_in_at_the_ingress_and_sees_only_the_rollouts_of_their_group(kubelet, ports, given, tmp_path):
    callback = f"https://{SITE}/login/callback"
    with running(OpenIdProvider(callback)) as provider:
        provider.knows(maria=["billing-leads"])
        secrets = {
            "greenroom-database": {"url": str(tmp_path / "greenroom.db")},
            "greenroom-admin": {"token": TOKEN},
            "oidc-ca": {"ca.crt": provider.ca.read_text()},
            "oidc-client": {"clientSecret": CLIENT_SECRET},
        }
        kubelet.add_secrets(secrets)
        oidc = {
            "issuer": provider.url,
            "caSecretName": "oidc-ca",
            "clientId": "greenroom",
            "clientSecretName": "oidc-client",
            "scopes": "groups",
            "roles": {"billing-leads": ["operator@billing+refunds", "viewer@returns"], "staff": "viewer"},
        }
        names = "billing", "returns", "support"
        contracts = {f"{name}.yaml": json.dumps(CONTRACT | {"name": name}) for name in names}
        values = {"contracts": contracts, "oidc": oidc, "ingress": {"enabled": True, "host": SITE}, "ports": ports}

        assert callback in kubelet.helm("install", "greenroom", CHART, given(values))

        templates = kubelet.templates()
        assert [role for role, each in templates.items() if "oidc-client" in json.dumps(each)] == ["api"]
        kubelet.start(templates["api"])
        kubelet.await_probes([templates["api"]])
        trust, site = ssl.create_default_context(cafile=provider.ca), {f"https://{SITE}": Ingress(ports["http"])}
        with httpx2.Client(verify=trust, mounts=site, follow_redirects=True, trust_env=False) as browser:
            form = browser.get(f"https://{SITE}/login/start")
            assert parse_qs(form.history[-1].url.query.decode())["scope"] == ["openid groups"]
            browser.post(form.url, data={"name": "maria"})
            pages = [browser.get(f"https://{SITE}/rollouts/{name}").status_code for name in names]
    assert pages == [200, 200, 404]


@pytest.mark.parametrize("source", ["url", "tokenSecretName"])
def test_a_worker_logs_in_to_kafka_with_a_token_from_an_endpoint_or_a_secret(
    kubelet, kafka, ports, given, tmp_path, source
):
    secrets = {
        "greenroom-database": {"url": str(tmp_path / "greenroom.db")},
        "ca": {"ca.crt": kafka.ca.read_text()},
        "client": {"username": CLIENT, "password": SECRET},
        "token": {"token": kafka.signing_key.token()},
    }
    kubelet.add_secrets(secrets)
    name, topic = f"charted-{free_port()}", kafka.create_topic()
    contract = CONTRACT | {"name": name, "inputs": {"tasks": {"topic": topic}}}
    with TokenIssuer(kafka.signing_key, authority=kafka.authority) as issuer:
        login = {
            "url": {"loginSecretName": "client", "oauth": {"url": issuer.url, "scope": SCOPE, "caSecretName": "ca"}},
            "tokenSecretName": {"oauth": {"tokenSecretName": "token"}},
        }[source]
        cluster = {"brokers": kafka.oauth_address, "caSecretName": "ca", "sasl": "OAUTHBEARER"} | login
        values = {"contracts": {"replies.yaml": json.dumps(contract)}, "kafka": cluster, "ports": ports}

        kubelet.helm("install", "greenroom", CHART, given(values))

        kubelet.start(kubelet.templates()["worker"])
        kafka.produce(topic, [{"id": "1"}])
        eventually(lambda: kafka.lag(f"greenroom.{name}", topic) == 0)
    assert [each["scope"] for each in issuer.requests] == [SCOPE] * (source == "url")


def test_the_workers_get_any_volume_as_their_rollouts_folder(kubelet, given, tmp_path):
    kubelet.add_secrets({"greenroom-database": {"url": str(tmp_path / "greenroom.db")}})
    volume = {"persistentVolumeClaim": {"claimName": "teams"}}

    kubelet.helm("install", "greenroom", CHART, given({"rollouts": {"folder": "/srv/teams", "volume": volume}}))

    worker = kubelet.templates()["worker"]["spec"]
    [container] = worker["containers"]
    assert {"name": "rollouts", **volume} in worker["volumes"]
    assert {"name": "rollouts", "mountPath": "/srv/teams", "readOnly": True} in container["volumeMounts"]
    assert {"name": "GREENROOM_ROLLOUTS_FOLDER", "value": "/srv/teams"} in container["env"]


def test_a_release_that_keeps_the_values_of_the_first_chart_gets_todays_defaults(cluster, given, tmp_path):
    """`helm upgrade --reuse-values` puts the old chart's values in place of the new one's."""
    reused = shutil.copytree(CHART, tmp_path / "helm")
    shutil.copy(ROOT / "tests" / "released" / "chart-values.yaml", reused / "values.yaml")
    values = {
        "kafka": {"brokers": "kafka:9092", "sasl": "PLAIN", "loginSecretName": "login"},
        "oidc": {"issuer": "https://id.example.com", "audience": "greenroom", "roles": {"leads": "operator"}},
        "dispatcher": {"enabled": True, "config": {"rollouts": ["example"]}},
        "worker": {"resources": {"limits": {"memory": "2Gi"}}},
    }

    objects = rendered(cluster, reused, given(values))

    assert objects == rendered(cluster, CHART, given(values))
    [api] = objects["Deployment", "greenroom-api"]["spec"]["template"]["spec"]["containers"]
    assert api["args"] == ["serve", "--role=api", "/etc/greenroom/contracts/example.yaml"]


def test_no_controller_is_missed_until_there_is_a_rollout_to_step_or_no_replica_answers(serve, tmp_path):
    def is_stalled():
        return "GreenroomControllerStalled" in [
            each["labels"]["alertname"] for each in prometheus.get("alerts")["alerts"]
        ]

    with running(Prometheus(port := free_port())) as prometheus:
        eventually(is_stalled)
        api = serve("--role=api", f"--metrics-port={port}").ready()
        eventually(lambda: not is_stalled())
        api.post("rollouts/replies/apply", {"contract": json.dumps(CONTRACT)})
        eventually(is_stalled)


def test_a_worker_has_room_for_all_that_its_agent_may_use():
    limit = YAML(typ="safe").load(CHART / "values.yaml")["worker"]["resources"]["limits"]["memory"]
    processes, each = max(SHARED_WORKERS, 4), AgentSettings.model_fields["memory"].default
    assert TypeAdapter(ByteSize).validate_python(f"{limit}B") >= processes * each + 2**29


def test_the_namespace_refuses_a_pod_that_is_not_restricted(kubelet):
    pod = {"metadata": {"name": "loose"}, "spec": {"containers": [{"name": "loose", "image": "greenroom"}]}}
    assert "violates PodSecurity" in kubelet.cluster.http.post(f"{kubelet.core}/pods", json=pod).text


OAUTH = "kafka.sasl=OAUTHBEARER,kafka.oauth"
LOGIN = "oidc.issuer=https://id.example.com,oidc.roles.staff=viewer,oidc.clientId=greenroom"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("wroker.replicas=2", "wroker"),
        ("kafka.brokers=kafka", "brokers"),
        ("ingress.enabled=true", "host"),
        (r"files.a/\.\./\.\./b=x", "a/../../b"),
        ("kafka.sasl=PLAIN", "needs kafka.loginSecretName"),
        ("kafka.oauth.scope=read", "need kafka.sasl=OAUTHBEARER"),
        ("kafka.sasl=OAUTHBEARER", "exactly one of"),
        (f"{OAUTH}.tokenSecretName=a,kafka.oauth.serviceAccountAudience=b", "exactly one of"),
        (f"{OAUTH}.url=https://id.example.com", "needs kafka.loginSecretName"),
        (f"{OAUTH}.url=http://id.example.com,kafka.loginSecretName=a", "oauth/url"),
        (f"{OAUTH}.tokenSecretName=a,kafka.oauth.scope=read", "are for kafka.oauth.url"),
        (f"{OAUTH}.tokenSecretName=a,kafka.oauth.extensions.pool-id=b", "pool-id"),
        ("oidc.issuer=https://id.example.com,oidc.roles.staff=viewer", "oidc.clientId or oidc.audience"),
        ("oidc.clientId=greenroom", "needs oidc.issuer"),
        ("oidc.scopes=email", "set oidc.clientId"),
        ("oidc.clientSecretName=a", "set oidc.clientId"),
        (f"{LOGIN},oidc.roles.leads=admin", "roles/leads"),
        (f"{LOGIN},oidc.roles.leads={{viewer,operator@}}", "roles/leads/1"),
        (f"{LOGIN},publicUrl=http://{SITE}", "publicUrl"),
        (f"{LOGIN},publicUrl=https://{SITE}/console", "one host with no path"),
        (f"{LOGIN},ingress.enabled=true,ingress.host=*.example.com", "set publicUrl"),
        (r"rollouts.files.agent\.py=x", "name it ROLLOUT/agent.py"),
        ("rollouts.files.a/b=x,rollouts.volume.nfs.path=/", "keep one"),
        ("rollouts.folder=rollouts", "rollouts/folder"),
        ("dispatcher.config.concurrency=0", "concurrency"),
        ("dispatcher.terminationGracePeriodSeconds=30", "terminationGracePeriodSeconds"),
        ("networkPolicy.enabled=false,networkPolicy.metricsNamespaces={a}", "stays open"),
    ],
)
def test_a_wrong_value_is_named_before_anything_is_installed(cluster, setting, cause):
    helm = cluster.helm("template", CHART, f"--set={setting}")
    said = helm.communicate()[0]
    assert (cause in said, helm.returncode) == (True, 1), said
