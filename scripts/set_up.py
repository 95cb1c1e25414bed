"""Prepares the checkout's environment, and prints its folder. Uses only the standard library.

Usage: set_up.py [EXTRA...], with extras from setup.cfg. Each step runs again only when its
inputs have changed, so a prepared checkout needs no network.
"""

from __future__ import annotations

import configparser
import fcntl
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SYSTEM_ROS = os.environ.get("ROS_DISTRO")
HAS_ROS = SYSTEM_ROS or sys.version_info < (3, 15)  # the ROS wheels have no later build
FOLDER = ROOT / ".env" / (SYSTEM_ROS or "wheels")
VENV = FOLDER / "venv"

ROS_WHEELS = """
    rclpy[fastrtps] sensor-msgs geometry-msgs diagnostic-msgs lifecycle-msgs rosgraph-msgs
    nav-msgs visualization-msgs
    rosidl-default-generators rosidl-core-generators
    ament-package ament-cmake ament-cmake-python ament-cmake-pytest ament-cmake-ros
    ament-cmake-gmock ament-cmake-gtest ament-cmake-include-directories python-cmake-module
"""
COLCON = ["colcon-core", "colcon-ros", "colcon-cmake", "colcon-bash", "colcon-output"]
BUILD_INPUTS = (
    "CMakeLists.txt",
    "package.xml",
    "config/*.*",
    "config/vision_msgs/msg/*",
    "launch/*.py",
    "msg/*",
    "scripts/entry_points/*",
    "scripts/vision_msgs/**/*.*",
)


def run(*command: str | Path, **variables: str) -> None:
    environment = {**os.environ, "PATH": f"{VENV / 'bin'}:{os.environ['PATH']}", **variables}
    status = subprocess.call(
        command, cwd=FOLDER, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )
    if status:
        sys.exit(f"Set-up failed in: {' '.join(map(str, command))}")


def once(name: str, inputs: object, step: Callable[[], None]) -> None:
    stamp = FOLDER / f"{name}.done"
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"Setting up, once: {name}", file=sys.stderr)
        step()
        stamp.write_text(digest)


def make_venv() -> None:
    for stamp in FOLDER.glob("*.done"):
        stamp.unlink()
    for built in ("build", "install"):
        shutil.rmtree(FOLDER / built, ignore_errors=True)
    sharing = ["--system-site-packages"] if SYSTEM_ROS else []
    run(sys.executable, "-m", "venv", "--clear", *sharing, VENV)


def requirements(extra: str | None) -> list[str]:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    text = setup["options.extras_require"][extra] if extra else setup["options"]["install_requires"]
    return text.strip().splitlines()


def install(wanted: list[str]) -> None:
    pip = partial(run, VENV / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile")
    if SYSTEM_ROS:  # its compiled packages are tied to the system's NumPy and OpenCV
        wanted = [*wanted, f"numpy=={importlib.metadata.version('numpy')}"]
        if importlib.util.find_spec("cv2"):
            wanted = [name for name in wanted if not name.startswith("opencv")]
        # Every ONNX Runtime asks for NumPy 1.21.6 or later, but runs on Humble's 1.21.5.
        for name in [name for name in wanted if name.startswith("onnxruntime")]:
            wanted.remove(name)
            pip("--no-deps", name)
    pip(*wanted, "setuptools<80")  # colcon's bound, which installing torch would pass


def forget_foreign_includes() -> None:
    """The ROS wheels name include folders of the machine that built them, which stops CMake."""
    foreign = re.compile(r'(?<=[";])/[^";]*/include(/python[\d.]+)?(?=[";])')
    for path in VENV.glob("share/*/cmake/*generator_pyExport.cmake"):
        path.write_text(foreign.sub("${_IMPORT_PREFIX}/include", path.read_text()))


def build_workspace() -> None:
    for tool in ("cmake", "make", "c++"):
        if not shutil.which(tool):
            sys.exit(f"Building ROS messages needs {tool}: sudo apt install build-essential cmake")
    # CMake refuses include folders inside the source tree, and the environment's NumPy is there.
    source = FOLDER / "source"
    shutil.rmtree(source, ignore_errors=True)
    for name in ("config", "launch", "models", "msg", "scripts", "test", "uav_detection"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("CMakeLists.txt", "package.xml"):
        shutil.copy2(ROOT / name, source)
    packages = [source]
    if not (SYSTEM_ROS and importlib.util.find_spec("vision_msgs")):
        packages.append(source / "scripts" / "vision_msgs")
    prefixes = {}
    if not SYSTEM_ROS:
        forget_foreign_includes()
        prefixes = {"AMENT_PREFIX_PATH": str(VENV), "CMAKE_PREFIX_PATH": str(VENV)}
    python = VENV / "bin" / "python"
    options = ["--merge-install", "--cmake-args", f"-DPython3_EXECUTABLE={python}"]
    run(
        python,
        "-m",
        "colcon",
        "--log-level=error",
        "build",
        "--paths",
        *packages,
        *options,
        **prefixes,
    )


def main(extras: list[str]) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"{sys.executable} is older than Python 3.10, which uav_detection needs.")
    if "dev" in extras and not HAS_ROS:
        wanted = (ROOT / ".python-version").read_text().strip()
        sys.exit(f"The tests need ROS 2, which has no wheels for this Python. Install {wanted}.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        once("python", (ROOT, sys.version), make_venv)
        base = requirements(None) + (COLCON if HAS_ROS else [])
        if HAS_ROS and not SYSTEM_ROS:
            base += ["catkin_pkg", "empy==3.3.4"]  # rosidl's templates need this empy
            base += [f"ros-jazzy-{name}" for name in ROS_WHEELS.split()]
        once("packages", base, partial(install, base))
        for extra in extras:
            once(extra, requirements(extra), partial(install, requirements(extra)))
        if HAS_ROS:
            files = sorted(path for pattern in BUILD_INPUTS for path in ROOT.glob(pattern))
            inputs = [base, *((path, path.read_bytes()) for path in files)]
            once("workspace", inputs, build_workspace)
    print(FOLDER)


if __name__ == "__main__":
    main(sys.argv[1:])
