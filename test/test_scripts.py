"""The entry points, and the Python that the scripts choose."""

import configparser
import re
import runpy
import shutil
import signal
import subprocess

import pytest
from conftest import ROOT

WANTED = "python" + (ROOT / ".python-version").read_text().strip()


@pytest.mark.parametrize("path", sorted(ROOT.glob("scripts/entry_points/*")), ids=lambda p: p.name)
def test_an_entry_point_does_nothing_when_a_worker_imports_it(path):
    handler = signal.getsignal(signal.SIGINT)
    runpy.run_path(str(path), run_name="__mp_main__")
    assert signal.getsignal(signal.SIGINT) == handler


def chosen(folder, commands, **variables):
    """What the scripts choose when the PATH holds these shell scripts, each in its own folder."""
    folders = []
    for number, (name, body) in enumerate(
        [*commands, ("dirname", f'{shutil.which("dirname")} "$1"')]
    ):
        folders.append(folder / str(number))
        folders[-1].mkdir()
        (folders[-1] / name).write_text(f"#!/bin/sh\n{body}\n")
        (folders[-1] / name).chmod(0o755)
    program = f'source "{ROOT}/scripts/environment.bash"; choose_python'
    result = subprocess.run(
        [shutil.which("bash"), "-c", program],
        cwd=folder,
        env={"PATH": ":".join(map(str, folders)), **variables},
        capture_output=True,
        text=True,
    )
    return (result.stderr if result.returncode else result.stdout).strip()


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ([("python3", "echo other"), (WANTED, "test -f .python-version && echo shim")], "shim"),
        ([(WANTED, "exit 127"), (WANTED, "echo installed")], "installed"),
        ([(WANTED, "exit 127"), ("python3", "test ! -f .python-version && echo other")], "other"),
        ([], "There is no python3"),
    ],
)
def test_the_projects_python_comes_before_python3(tmp_path, commands, expected):
    assert chosen(tmp_path, commands).startswith(expected)


def test_a_system_ros_gets_the_python_that_imports_its_rclpy(tmp_path):
    commands = [(WANTED, "echo wanted"), ("python3", "exit 1"), ("python3", "echo ros")]
    assert chosen(tmp_path, commands, ROS_DISTRO="jazzy") == "ros"


def test_every_library_has_a_rosdep_key_or_an_install_step():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    libraries = set(re.findall(r"^[\w.-]+", setup["options"]["install_requires"], re.M))
    keys = re.findall(r">python3-([\w-]+?)(?:-pip)?<", (ROOT / "package.xml").read_text())
    renamed = {"opencv": "opencv-python-headless", "pil": "pillow", "yaml": "pyyaml"}
    colcon = (ROOT / "docs/install.md").read_text().partition("## In a colcon workspace")[2]
    by_pip = re.findall(r"[\w.-]+", re.search("pip install .*", colcon)[0])
    with_rosbags = {"lz4", "backports.zstd"}
    assert "rosbags" in keys
    assert libraries - {renamed.get(key, key) for key in keys} - set(by_pip) == with_rosbags
