"""The parts of the packaging that colcon needs outside pyproject.toml."""

from glob import glob

from setuptools import find_packages, setup

NAME = "pose_eval_ros"

setup(
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["py.typed", "*.msg", "templates/*"]},
    entry_points={"console_scripts": ["pose-eval = pose_eval_ros.cli.main:main"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*")),
        (f"share/{NAME}/config", glob("config/*")),
        (f"lib/{NAME}", glob("scripts/*")),
    ],
)
