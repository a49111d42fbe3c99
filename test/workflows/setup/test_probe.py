import numpy as np
import pytest
from support.reference_calibration import as_pose, covered, distance
from support.scenario.generators import mocap_scenario
from support.scenario.poses import random_offset, to_matrix
from support.scenario.times import ns
from support.scenario.topics import tf_message

from pose_eval_ros.errors import InputError
from pose_eval_ros.inputs.recording import recording_from_messages
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup.probe import calibrate_by_points

HEADER = "x,y,z,mesh_x,mesh_y,mesh_z"
CONFIG = mocap_scenario(0, 1).config()


def probed(seed, count=8, noise_m=0.0003):
    random = np.random.default_rng(seed)
    pose, on_mesh = random_offset(random, (0, 0.2), (0, 180)), random.uniform(0, 0.2, (count, 3))
    return pose, on_mesh @ pose[:3, :3].T + pose[:3, 3] + random.normal(0, noise_m, (count, 3)), on_mesh


def fitted(folder, *columns, header=HEADER, config=CONFIG, bag=None):
    np.savetxt(folder / "points.csv", np.column_stack(columns), "%.6f", ",", header=header, comments="")
    return calibrate_by_points(folder / "points.csv", make_config(config), bag)


def test_the_stated_uncertainty_is_the_real_one(tmp_path):
    covers, misses, stated = [], [], []
    for seed in range(100):
        pose, *columns = probed(seed)
        fit = fitted(tmp_path, *columns).summary
        covers += covered(fit["edges"][0], pose)
        misses.append(distance(as_pose(fit["edges"][0]), pose))
        stated.append([1e3 * fit["truth_std_m"], fit["truth_std_deg"]])
    assert np.mean(covers) == pytest.approx(0.95, abs=0.035)
    assert np.mean(np.square(stated), axis=0) ** 0.5 == pytest.approx(
        np.mean(np.square(misses), axis=0) ** 0.5, rel=0.2
    )


def test_the_config_gets_the_edge_and_the_uncertainty_and_credits_no_estimator(tmp_path):
    pose, points, on_mesh = probed(0)
    mesh = {"objects": {"drill": {"mesh": {"path": str(tmp_path / "drill.ply"), "units": "mm"}}}}
    (tmp_path / "drill.ply").touch()
    config = make_config(fitted(tmp_path, points, 1000 * on_mesh, config=CONFIG | mesh).edits.settings)
    (edge,) = [frame for frame in config.frames if [frame.child] == config.instances("drill")]
    assert (edge.parent, edge.fitted_to) == ("drill", None)
    assert distance(edge.pose(), pose)[0] < 1
    assert 0.0001 < config.objects["drill"].truth_std_m < 0.001


def test_a_body_that_its_frames_name_picks_from_several_is_still_picked(tmp_path):
    pose, points, on_mesh = probed(0)
    bodies = [("other", np.array([1, 0, 0, 0, 0, 0, 1.0])), ("drill", np.array([0, 0, 0, 0, 0, 0, 1.0]))]
    payloads = [tf_message(at, [("world", *body) for body in bodies]) for at in ns([0, 0.1]).tolist()]
    messages = Messages.from_payloads(Topic("/bodies", "tf2_msgs/msg/TFMessage"), ns([0, 0.1]), payloads)
    before = CONFIG | {"frames": [{"child": "drill", "source": "/bodies"}]}
    config = make_config(fitted(tmp_path, points, on_mesh, config=before).edits.settings)
    (segment,) = recording_from_messages(config, [[messages]]).segments
    assert distance(segment.graph.chain("world", *config.instances("drill")).at(ns([0]))[0], pose)[0] < 1


def test_points_probed_in_the_world_while_the_object_moves(tmp_path):
    scenario, (pose, points, on_mesh), time_s = mocap_scenario(0, 10), probed(1), np.arange(1.0, 9.0)
    in_world = (to_matrix(scenario.motion(time_s)) @ np.c_[points, np.ones(8)][:, :, None])[:, :3, 0]
    options = {"header": f"t,{HEADER}", "bag": scenario.write_bag(tmp_path / "bag")}
    fit = fitted(tmp_path, ns(time_s) / 1e9, in_world, on_mesh, **options).summary
    assert distance(as_pose(fit["object_offset"]), pose)[0] < 1
    with pytest.raises(InputError, match="unknown at the time on line 2"):
        fitted(tmp_path, time_s, in_world, on_mesh, **options)


def test_a_slip_is_left_out_and_named(tmp_path):
    pose, points, on_mesh = probed(2)
    points[3] += 0.02
    fit = fitted(tmp_path, points, on_mesh).summary
    assert distance(as_pose(fit["object_offset"]), pose)[0] < 1
    assert ["line 5" in finding["message"] for finding in fit["findings"]] == [True]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda points, mesh: (points[:3], mesh[:3]), "too few"),
        (lambda points, mesh: (mesh * [1, 0, 0], mesh * [1, 0, 0]), "one line"),
        (lambda points, mesh: (points * 1000, mesh), "span .* times"),
        (lambda points, mesh: (points * [1, 1, -1], mesh), "left-handed"),
        (lambda points, mesh: (points * [1, 1, np.nan], mesh), "line 2: a coordinate is missing"),
        (lambda points, mesh: (points[:0], mesh[:0]), "too few"),
    ],
)
def test_points_that_cannot_give_the_offset_are_refused(tmp_path, spoil, message):
    with pytest.raises(InputError, match=f"points.csv.*{message}"):
        fitted(tmp_path, *spoil(*probed(0)[1:]))


def test_columns_go_by_name_as_a_spreadsheet_saves_them(tmp_path):
    _, points, on_mesh = probed(0)
    rows = [
        ";".join(["corner", *(f"{value:.6f}".replace(".", ",") for value in row)]) for row in np.c_[on_mesh, points]
    ]
    (tmp_path / "saved.csv").write_text("\r\n".join(["Probing", ";;", "Name;Mesh X;Mesh Y;Mesh Z;X;Y;Z", *rows]))
    saved = calibrate_by_points(tmp_path / "saved.csv", make_config(CONFIG), None)
    assert saved.summary == fitted(tmp_path, points, on_mesh).summary
    with pytest.raises(InputError, match="header that names"):
        fitted(tmp_path, points, on_mesh, header="")
