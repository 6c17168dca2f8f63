"""What is committed installs into an empty environment, and works away from the checkout."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.samples.traffic import generate, write_contract, write_records
from tests.servers.greenroom import environment, run, strict_json
from tests.servers.server import HOST, ROOT, free_port

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")

UV = Path(sys.executable).with_name("uv")


def call(*words, cwd):
    done = subprocess.run(words, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder):
    call("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone", cwd=folder)
    (built,) = folder.glob("greenroom-*.whl")
    return built


@pytest.mark.timeout(600)
def test_demo_and_replay_work_after_pip_install_from_a_wheel_and_from_git(tmp_path):
    programs, work = tmp_path / "empty" / "bin", tmp_path / "work"
    venv.create(programs.parent, symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    pinned, built = f"--constraint={ROOT / 'constraints.txt'}", wheel(tmp_path)
    # uv links the wheel's dependencies from its cache, where pip takes a minute. If it fails, pip gets them.
    subprocess.run([UV, "pip", "install", f"--python={programs / 'python'}", pinned, built], cwd=tmp_path)
    call(*pip, "uninstall", "--yes", "greenroom", cwd=tmp_path)
    call(*pip, "install", "--no-compile", pinned, built, cwd=tmp_path)
    work.mkdir()

    demo = run("demo", "--once", cwd=work, program=programs / "greenroom", patience=300)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "generated" in demo.stdout
    assert "wrong_target" in demo.stdout

    call(*pip, "install", "--no-compile", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    files = write_records(work, generate(100, {"de": 9}))
    replay = run("replay", write_contract(work), *files, "--check", "--json", cwd=work, program=programs / "greenroom")
    assert (replay.returncode, replay.stderr) == (0, "")
    assert strict_json(replay.stdout)["counts"]["unchanged"] == 90

    nobody = f"postgresql://{HOST}:{free_port()}/none"
    without_driver = run("status", "--db", nobody, cwd=work, program=programs / "greenroom")
    assert without_driver.returncode == 2
    assert "[postgres]" in without_driver.stderr
