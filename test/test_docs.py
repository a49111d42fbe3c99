"""Runs every `sh` and `python` block of the manual, on generated inputs under the names that it uses.

`bash` blocks need an installed ROS, and are not run.
"""

import glob
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml
from support import bop_sets
from support.commands import POSE_EVAL
from support.rigs import Rig, make_rig
from support.ros import ros_domain

from pose_eval_ros import score
from pose_eval_ros.perception.scene import VGA, Scene, smaller

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


class AliasedRig(Rig):
    def topics(self, images=False):
        topics = super().topics(images)
        return topics | {"/mocap/mug": topics["/mocap/drill"], "/tracker/pose": topics["/mocap/drill"]}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    rig = make_rig(1, 20)
    config = rig.write_config(folder, mesh=True)
    shutil.copy(config, folder / "rig.yaml")
    shutil.copy(folder / "drill.ply", folder / "mug.ply")
    rig.write_tum(folder)
    for name in ("my_bag", "bags/a"):
        rig.write_bag(folder / name)
    make_rig(2, 5).write_bag(folder / "bags/b")
    AliasedRig(**vars(rig)).write_bag(folder / "run")
    make_rig(1, 0.5, scene=Scene(1, camera=smaller(VGA, 2))).write_bag(folder / "bag", images=True)
    for name in ("old", "new"):
        score(folder / "my_bag", config, out=folder / "results" / name)

    for name in ("block", "obj_000001", "obj_000002"):
        trimesh.creation.box([120, 70, 50]).export(folder / f"{name}.ply")
    for seed, name in enumerate(("lmo", "ycbv")):
        bop_sets.generate(folder / "bop" / name, seed)[0].rename(folder / f"megapose_{name}-test.csv")
    header, box = "image,category,x,y,z,qx,qy,qz,qw,size_x,size_y,size_z", "1,mug,0,0,1,0,0,0,1,0.1,0.1,0.1"
    (folder / "truth.csv").write_text(f"{header}\n{box}\n")
    (folder / "estimates.csv").write_text(f"{header},score\n{box},0.9\n")
    points = np.random.default_rng(0).uniform(-0.08, 0.08, (8, 3))
    np.savetxt(folder / "probed.csv", np.tile(points, 2), "%.4f", ",", header="x,y,z,mesh_x,mesh_y,mesh_z", comments="")
    return folder


def is_live(words):
    return words[0] in ("monitor", "track", "init", "doctor") and words[1].startswith("-")


class Reader:
    """Types a page's commands, in a copy of the inputs."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self._ros = folder, stack, None

    def run(self, words):
        program, *arguments = words
        if program == "pose-eval":
            self._pose_eval(arguments)
        elif program == "dask":
            server = subprocess.Popen([sys.executable, "-m", *words], cwd=self.folder, stderr=subprocess.DEVNULL)
            self._stack.callback(lambda: (server.terminate(), server.wait()))
        elif program == "make":  # The test command cannot run inside itself, and the demo has a test of its own.
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        elif words[:3] == ["python", "-m", "benchmarks"]:  # They take minutes, so they are only loaded.
            subprocess.run([sys.executable, *arguments, "--list"], cwd=ROOT, check=True, capture_output=True)
        else:
            pytest.fail(f"no way to run {program}; if it needs an installed ROS, mark its block as bash")

    def python(self, code):
        subprocess.run([sys.executable, "-c", code], cwd=self.folder, check=True)

    def _pose_eval(self, words):
        for option, value in pairwise(words):
            if option in ("--out", "--record"):  # Pages reuse names that the inputs have.
                path = self.folder / value
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if is_live(words):
            self._live(words)
            return
        words = [found for word in words for found in sorted(glob.glob(word, root_dir=self.folder)) or [word]]
        done = subprocess.run([*POSE_EVAL, *words], cwd=self.folder, capture_output=True, text=True)
        found_the_guess = words[0] == "doctor" and done.returncode == 1
        assert done.returncode == 0 or found_the_guess, f"{words}\n{done.stdout}{done.stderr}"
        assert "Traceback" not in done.stderr

    def _live(self, words):
        """Starts the node, waits until it listens, and stops it."""
        if find_spec("rclpy") is None:
            pytest.skip("rclpy is not installed")
        self._ros = self._ros or self._stack.enter_context(ros_domain(self.folder))
        node = self._ros.start(*POSE_EVAL, *words, cwd=self.folder)
        self._ros.until(node.log)
        self._ros.pause(0.5)
        node.finish()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_command_runs(page, inputs, tmp_path):
    shutil.copytree(inputs, folder := tmp_path / "work")
    with ExitStack() as stack:
        reader = Reader(folder, stack)
        for language, code in blocks(page):
            if language == "python":
                reader.python(code)
            else:
                for line in filter(None, code.replace("\\\n", " ").splitlines()):
                    reader.run(shlex.split(line, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], anchor


def test_the_config_page_has_valid_examples_and_every_key():
    from pose_eval_ros.evaluation import config
    from pose_eval_ros.workflows.inputs import make_config

    page = (ROOT / "docs/config.md").read_text()
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        make_config(yaml.safe_load(example))
    manual = "".join(page.read_text() for page in PAGES)
    sections = [
        value for value in vars(config).values() if isinstance(value, type) and issubclass(value, config.Section)
    ]
    assert not [key for section in sections for key in section.model_fields if not re.search(rf"\b{key}\b", manual)]
