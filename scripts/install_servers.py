"""Put the servers that the tests start into .servers/, unless they are there already.

    python scripts/install_servers.py [kafka] [postgres] [pgbouncer] [chromium] [model] [kubernetes] [monitoring]
                                      [openid] [nginx]

A program that the machine has is used as it is. A missing one comes from apt (as root) or from conda-forge.
The result is always .servers/java, .servers/kafka/*.jar, .servers/postgres/*, .servers/chromium,
.servers/model.gguf, .servers/openid/node_modules, and a link in .servers to each of the other programs.
GREENROOM_TEST_CHROMIUM names a Chromium or Chrome that is not on the PATH.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

SERVERS = Path(__file__).resolve().parent.parent / ".servers"
CONDA = SERVERS / "conda"
POM = Path(__file__).resolve().with_name("kafka.pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
OLDEST_JAVA = 17
OLDEST_NODE = 20
LLAMA_CPP = "llama.cpp=*=cpu*"
OIDC_PROVIDER = "oidc-provider@9.16.1"


def install_kafka() -> None:
    java, jars = SERVERS / "java", SERVERS / "kafka"
    if not java.exists():
        link(java, obtain(f"Java {OLDEST_JAVA} or later", find_java, "default-jre-headless", "openjdk"))
    installed = jars / POM.name
    if installed.exists() and installed.read_bytes() == POM.read_bytes():
        return
    maven = obtain("Maven", lambda: next(iter(programs("mvn")), None), "maven", "maven")
    print("Fetching Kafka from Maven Central.", flush=True)
    shutil.rmtree(jars, ignore_errors=True)
    os.environ["JAVA_HOME"] = str(java.resolve().parent.parent)
    if not succeeds(maven, "-B", "-q", "-f", POM, COPY_JARS, f"-DoutputDirectory={jars}"):
        sys.exit("Maven could not fetch Kafka. Check that it can reach Maven Central or your mirror.")
    shutil.copy(POM, installed)  # Last, so that an interrupted download is started again.


def install_postgres() -> None:
    if not (SERVERS / "postgres" / "initdb").exists():
        link(SERVERS / "postgres", obtain("PostgreSQL", find_postgres, "postgresql", "postgresql"))


def install_pgbouncer() -> None:
    if not (SERVERS / "pgbouncer").exists():  # conda-forge has none.
        link(SERVERS / "pgbouncer", obtain("PgBouncer", find_pgbouncer, "pgbouncer"))


def install_chromium() -> None:
    if named := os.environ.get("GREENROOM_TEST_CHROMIUM"):
        if not (found := programs(named)):
            sys.exit(f"GREENROOM_TEST_CHROMIUM is {named}, which is not a program.")
        link(SERVERS / "chromium", found[0].absolute())
    elif not (SERVERS / "chromium").exists():
        link(SERVERS / "chromium", obtain("Chromium", find_chromium, "chromium"))


def install_model() -> None:
    server, weights = SERVERS / "llama-server", SERVERS / "model.gguf"
    if not server.exists():
        link(server, obtain("llama.cpp", lambda: next(iter(programs(server.name)), None), "llama.cpp", LLAMA_CPP))
    if not weights.exists() and not succeeds(sys.executable, Path(__file__).with_name("install_model.py"), weights):
        sys.exit("The language model could not be fetched. Check that the Hugging Face hub or your mirror answers.")


def install_kubernetes() -> None:
    from_conda({"helm": "kubernetes-helm>=4", "kube-apiserver": "kubernetes-server>=1.32", "etcd": "etcd"})


def install_monitoring() -> None:
    from_conda({"prometheus": "prometheus", "otel-tui": "otel-tui"})


def install_openid() -> None:
    node, folder = SERVERS / "node", SERVERS / "openid"
    if not node.exists():
        link(node, obtain(f"Node.js {OLDEST_NODE} or later, with npm", find_node, "npm", "nodejs"))
    if (installed := folder / OIDC_PROVIDER).exists():
        return
    print(f"Fetching {OIDC_PROVIDER} with npm.", flush=True)
    folder.mkdir(exist_ok=True)
    npm, quietly = node.readlink().with_name("npm"), ("--no-audit", "--no-fund", "--no-package-lock")
    if not succeeds(node, npm.resolve(), "install", "--ignore-scripts", *quietly, "--prefix", folder, OIDC_PROVIDER):
        sys.exit("npm could not fetch the OpenID provider. Check that it can reach its registry or your mirror.")
    installed.touch()  # Last, so that an interrupted download is started again.


def install_nginx() -> None:
    if not (SERVERS / "nginx").exists():
        link(SERVERS / "nginx", obtain("nginx", find_nginx, "nginx-light", "nginx"))


def from_conda(packages: dict[str, str]) -> None:
    """By the program that each brings. Debian lacks these, or has them too old."""
    missing = {name: package for name, package in packages.items() if not (SERVERS / name).exists()}
    if wanted := [package for name, package in missing.items() if not programs(name)]:
        install_with_conda(", ".join(missing), *wanted)
    for name in missing:
        if not programs(name):
            sys.exit(f"The tests need {name}. Put it on the PATH, or install micromamba, and try again.")
        link(SERVERS / name, programs(name)[0])


def install_with_conda(name: str, *packages: str) -> bool:
    if not (client := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        return False
    print(f"Installing {name} from conda-forge.", flush=True)
    verb = "install" if (CONDA / "conda-meta").exists() else "create"
    return succeeds(client, verb, "-y", "-q", "--override-channels", "-c", "conda-forge", "-p", CONDA, *packages)


def find_chromium() -> Path | None:
    return next((path for name in ("chromium", "google-chrome", "chromium-browser") for path in programs(name)), None)


def find_java() -> Path | None:
    for java in programs("java"):
        words = subprocess.run([java, "--version"], capture_output=True, text=True).stdout.split()
        major = words[1].partition(".")[0] if len(words) > 1 else ""
        if major.isdigit() and int(major) >= OLDEST_JAVA:
            return java
    return None


def find_nginx() -> Path | None:
    return next(iter(programs("nginx") + programs("/usr/sbin/nginx")), None)


def find_node() -> Path | None:
    for node in programs("node"):
        major = subprocess.run([node, "--version"], capture_output=True, text=True).stdout[1:].partition(".")[0]
        if major.isdigit() and int(major) >= OLDEST_NODE and node.with_name("npm").exists():
            return node
    return None


def find_postgres() -> Path | None:
    # Debian keeps the server's programs off the PATH.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    folders = (initdb.resolve().parent for initdb in programs("initdb") + debian)
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


def find_pgbouncer() -> Path | None:
    return next(iter(programs("pgbouncer") + programs("/usr/sbin/pgbouncer")), None)


def programs(name: str) -> list[Path]:
    found = shutil.which(name), shutil.which(name, path=CONDA / "bin")
    return [Path(path) for path in found if path]


def obtain(name: str, find: Callable[[], Path | None], apt: str, conda: str | None = None) -> Path:
    if found := find():
        return found
    if os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"Installing {name} with apt.", flush=True)
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        succeeds("apt-get", "update", "-qq")
        if succeeds("apt-get", "install", "-qq", "--no-install-recommends", apt) and (found := find()):
            return found
    if conda and install_with_conda(name, conda) and (found := find()):
        return found
    other_way = ", or install micromamba," if conda else ""
    sys.exit(
        f"The tests need {name}, which is not on the PATH and could not be installed. "
        f"Install it (on Debian: sudo apt-get install {apt}){other_way} and try again."
    )


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command).returncode == 0


def link(name: Path, target: Path) -> None:
    name.unlink(missing_ok=True)
    name.symlink_to(target)


def main(names: list[str]) -> None:
    installers = {
        "kafka": install_kafka,
        "postgres": install_postgres,
        "pgbouncer": install_pgbouncer,
        "chromium": install_chromium,
        "model": install_model,
        "kubernetes": install_kubernetes,
        "monitoring": install_monitoring,
        "openid": install_openid,
        "nginx": install_nginx,
    }
    if unknown := set(names) - set(installers):
        sys.exit(f"Unknown server {min(unknown)!r}. Choose from: {', '.join(installers)}.")
    SERVERS.mkdir(exist_ok=True)
    with (SERVERS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two test runs may start at once.
        for name in names or installers:
            installers[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
