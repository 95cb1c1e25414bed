"""Serves pip. colcon builds with CMakeLists.txt, because messages need CMake."""

from setuptools import find_packages, setup

# A wheel carries these top-level folders inside the package.
DATA = {"uav_detection.models": "models", "uav_detection.config": "config"}

setup(
    packages=[*find_packages(include=["uav_detection*"]), *DATA],
    package_dir=DATA,
    package_data={package: ["*.*", "*/*.*", "*/*/*.*"] for package in DATA},
)
