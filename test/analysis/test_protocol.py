from copy import deepcopy

import pytest
from support.scenario.simulator import simulated_scenario

from pose_eval_ros.analysis.protocol import differences, tracking_protocol
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets

BASE = {
    "objects": {"mug": {"symmetry": {"axis": "z", "order": 2}}},
    "estimators": {"old": {"source": "/old", "object": "mug"}},
    "frames": [
        {"child": "markers", "source": "/mocap"},
        {"child": "mug", "parent": "markers", "rpy_deg": [0, 0, 180]},
    ],
}


def protocol(*path, value=None):
    content = place = deepcopy(BASE)
    for key in path[:-1]:
        place = place[key]
    if path:
        place[path[-1]] = value
    config = make_config(content)
    return tracking_protocol(config, load_targets(config), [])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["estimators"], {"new": {"source": "/new", "object": "mug", "units": "mm"}}),
        (["frames", 0, "source"], "/elsewhere"),
        (["frames", 1], {"child": "mug", "parent": "markers", "quat_xyzw": [0, 0, -2, 0]}),
        (["frames"], BASE["frames"][::-1]),
        (["objects", "mug", "symmetry"], [{"axis": [0, 0, -1], "order": 2}]),
        (["objects", "mug", "labels"], ["cup"]),
        (["objects", "mug", "truth"], ["mug"]),
        (["objects", "mug", "tolerance"], {"translation_m": 0.05}),
        (["tags"], {"lighting": "dim"}),
        (["clips"], True),
    ],
)
def test_what_changes_no_score_keeps_the_id(path, value):
    assert protocol(*path, value=value)["id"] == protocol()["id"]


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (["tolerance"], {"rotation_deg": 10}, "objects.mug.tolerance.rotation_deg: 5.0 against 10.0"),
        (["tolerance"], {"max_age_s": float("inf")}, "max_age_s"),
        (["objects", "mug", "symmetry"], "none", "symmetry"),
        (["objects", "mug", "task"], {"xyz": [0, 0, 0.1]}, "task"),
        (["frames", 0, "time_offset_s"], 0.01, "frames.markers.time_offset_s"),
        (["frames", 1, "xyz"], [0, 0, 0.001], "frames.mug.pose"),
        (["align"], "origin", "align"),
        (["max_gap_s"], 0.3, "max_gap_s"),
        (["active"], "/active", "active"),
        (["camera"], {"info": "/info"}, "camera"),
        (["camera"], {"range_m": [0.3, 2]}, "range_m"),
    ],
)
def test_what_changes_a_score_changes_the_id_and_is_named(path, value, named):
    changed = protocol(*path, value=value)
    assert changed["id"] != protocol()["id"]
    assert named in "\n".join(differences(protocol()["rules"], changed["rules"]))


def test_several_cameras_count_with_their_ranges_and_use():
    def id_with(cameras, used="wrist"):
        config = make_config(BASE | {"cameras": cameras, "estimators": {"new": {"source": "/new", "camera": used}}})
        return tracking_protocol(config, load_targets(config), [])["id"]

    wrist, head = {"info": "/wrist"}, {"info": "/head"}
    both = {"wrist": wrist, "head": head}
    assert id_with({"wrist": wrist}) == protocol("camera", value=wrist)["id"]
    assert id_with(both) == id_with({"head": {"info": "/elsewhere"}, "wrist": wrist})
    ranged = both | {"wrist": wrist | {"range_m": [0.1, 0.5]}}
    assert len({id_with({"wrist": wrist}), id_with(both), id_with(both, "head"), id_with(ranged)}) == 4


def test_a_mesh_counts_by_its_shape_and_not_by_its_path(tmp_path):
    def mesh_id(name, size):
        corners = [(0, 0, 0), (size, 0, 0), (0, 0.1, 0), (0, 0, 0.1)]
        (tmp_path / name).write_text("".join(f"v {x} {y} {z}\n" for x, y, z in corners) + "f 1 2 3\nf 1 2 4\n")
        return protocol("objects", "mug", "mesh", value=str(tmp_path / name))["id"]

    assert mesh_id("a.obj", 0.1) == mesh_id("b.obj", 0.1) != mesh_id("c.obj", 0.11)


def test_a_runs_id_follows_its_truth_alone(tmp_path):
    scenarios = simulated_scenario(1, 2), simulated_scenario(1, 2, noise_m=0.01), simulated_scenario(2, 2)
    found = [scenario.score(tmp_path / str(index)).protocol for index, scenario in enumerate(scenarios)]
    assert len({it["id"] for it in found}) == 1
    assert found[0]["runs"][0]["id"] == found[1]["runs"][0]["id"] != found[2]["runs"][0]["id"]
