import re

import pytest

from pose_eval_ros.io.config_files import config_from, load_config
from pose_eval_ros.io.config_rewrite import rewritten_config

WRITTEN = """\
# The rig in room Ω.
objects:  # things
  drill:
    labels: [014, no]  # Text, as they are spelled.
    mesh: >-
      meshes/drill.ply
    # symmetry: {axis: z, order: 2}
  014:  # blank
  mug: &shared {truth_std_m: 0.5}  # anchor
  cup: *shared  # alias
estimators:
    sim: {source: "/estimate#1", object: drill}  # ours

frames:
- {child: drill, source: /mocap/drill}  # mocap
- rpy_deg:  # roughly
  - 1  # roll
  - 2
  - 3
  # about the camera
  child: camera
  parent: world
  xyz: [1, 2,  # taped
        3]

# What the gripper bears.
tolerance: {translation_m: 1e-2}
# The end."""


def change(settings):
    settings["objects"]["014"]["truth"] = ["yes"]
    settings["objects"]["mug"]["truth_std_m"] = 1e-5
    settings["objects"]["drill"]["truth"] = ["drill_mesh"]
    settings["frames"][0].update(time_offset_s=0.25, fitted_to="sim")
    settings["frames"][1] = {"child": "camera", "parent": "world", "xyz": [0.1, 0, 0], "quat_xyzw": [0, 1, 0, 0]}
    settings["frames"].append({"child": "drill_mesh", "parent": "drill"})
    settings["align"] = "se3"


@pytest.mark.parametrize("folder", [".", "elsewhere"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_it_gives_the_new_settings_and_keeps_every_comment(tmp_path, folder, encoding, newline):
    source, out = tmp_path / "rig.yaml", tmp_path / folder / "new.yaml"
    source.write_text(WRITTEN, encoding, newline=newline)
    settings = load_config(source).model_dump(exclude_unset=True)
    change(settings)
    out.parent.mkdir(exist_ok=True)
    out.write_text(text := rewritten_config(source, settings, out.parent), "utf-8")

    assert load_config(out) == config_from(settings, tmp_path, "expected")
    assert all(comment in text for comment in re.findall(r"# .*", WRITTEN))
    assert {line for line in WRITTEN.splitlines() if re.search("labels|sim:|tolerance", line)} <= {*text.splitlines()}


def test_no_change_leaves_the_text_as_it_is(tmp_path):
    (path := tmp_path / "rig.yaml").write_text(text := WRITTEN.replace("*shared", "{}") + "\n", "utf-8")
    assert rewritten_config(path, load_config(path).model_dump(exclude_unset=True), tmp_path) == text
