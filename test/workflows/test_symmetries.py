import trimesh

from pose_eval_ros.workflows.symmetries import symmetries


def test_a_near_miss_says_which_tolerance_would_find_a_symmetry(tmp_path):
    block = trimesh.creation.box((0.12, 0.07, 0.05))
    block.vertices[0] *= 1.05  # One corner stands out by 3.7 mm.
    block.export(tmp_path / "block.ply")
    missed = symmetries(tmp_path / "block.ply")
    assert missed["config"] == "none" and missed["tolerance_m"] < missed["nearest_m"] < 0.0038
    assert symmetries(tmp_path / "block.ply", tolerance=1.1 * missed["nearest_m"])["discrete"] > 1
