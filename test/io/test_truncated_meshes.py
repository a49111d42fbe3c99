import numpy as np
import pytest
import trimesh
from support.shapes import potato

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.meshes import load_model

BALL = trimesh.creation.icosphere(2, 0.05)
BOWL = BALL.submesh([np.flatnonzero(BALL.triangles_center[:, 2] < 0.01)], append=True)
SHAPES = {"ball": BALL, "open bowl": BOWL, "potato": potato(), "box": trimesh.creation.box([0.1, 0.2, 0.3])}
TEXTS = {
    "plain.obj": {"file_type": "obj"},
    "normals.obj": {"file_type": "obj", "include_normals": True},
    "text.ply": {"file_type": "ply", "encoding": "ascii"},
    "text.stl": {"file_type": "stl_ascii"},
}


def exported(mesh, name):
    content = mesh.export(**TEXTS[name])
    return (content.encode() if isinstance(content, str) else content).rstrip()


def load(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    return load_model(tmp_path / name)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_whole_file_needs_no_final_newline(tmp_path, name, shape):
    model = load(tmp_path, name, exported(SHAPES[shape], name))
    assert trimesh.Trimesh(model.points, model.faces).area == pytest.approx(SHAPES[shape].area, rel=1e-5)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("shape", ["ball", "potato"])
def test_a_file_cut_inside_any_line_is_refused(tmp_path, name, shape):
    content = exported(SHAPES[shape], name)
    for end in np.random.default_rng(0).integers(400, len(content) * 0.9, 150):
        if b"\n" not in content[end - 1 : end + 1]:
            with pytest.raises(InputError, match=rf"{name} (is|seems) cut short"):
                load(tmp_path, name, content[:end])


@pytest.mark.parametrize("name", ["plain.obj", "normals.obj", "text.ply"])
def test_a_cut_in_the_last_face_is_refused(tmp_path, name):
    content = exported(BALL, name)
    for end in range(content.rfind(b"\n") + 2, content.rfind(b" ") + 3):
        with pytest.raises(InputError, match="cut short"):
            load(tmp_path, name, content[:end])


@pytest.mark.parametrize("shape", ["ball", "potato"])
def test_an_obj_that_lost_whole_lines_of_faces_is_refused(tmp_path, shape):
    rows = exported(SHAPES[shape], "plain.obj").splitlines(keepends=True)
    with pytest.raises(InputError, match="cut short"):
        load(tmp_path, "cut.obj", b"".join(rows[: -len(SHAPES[shape].faces) // 2]))


def test_an_obj_is_held_to_the_counts_that_it_states(tmp_path):
    content = b"# Vertices: 162\n# Faces: 320\n" + exported(BALL, "plain.obj") + b"\n"
    assert len(load(tmp_path, "whole.obj", content).faces) == 320
    with pytest.raises(InputError, match="fewer than the 162 vertices"):
        load(tmp_path, "cut.obj", b"".join(content.splitlines(keepends=True)[:100]))


def test_loose_vertices_beside_a_closed_surface_are_left_out(tmp_path):
    content = exported(SHAPES["box"], "plain.obj").replace(b"\nf ", b"\nv 5 5 5\nf ", 1)
    assert load(tmp_path, "box.obj", content).diameter_m == pytest.approx(0.14**0.5)


def test_a_second_solid_or_a_binary_stl_that_is_cut_is_refused(tmp_path):
    for content in (exported(BALL, "text.stl") + b"\n" + exported(BOWL, "text.stl"), BALL.export(file_type="stl")):
        with pytest.raises(InputError, match="is cut short"):
            load(tmp_path, "cut.stl", content[:-500])


def test_a_ply_of_quads_that_lost_a_third_of_them_is_refused(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 4\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 3\nproperty list uchar int vertex_indices\nend_header\n"
    with pytest.raises(InputError, match="is cut short"):
        load(tmp_path, "cut.ply", (header + "0 0 0\n1 0 0\n1 1 0\n0 1 0\n" + "4 0 1 2 3\n" * 2).encode())


@pytest.mark.parametrize("name", ["plain.obj", "text.ply"])
def test_points_cut_inside_their_last_number_are_refused(tmp_path, name):
    content = exported(trimesh.PointCloud(potato().vertices), name)
    assert len(load(tmp_path, name, content).points) == len(potato().vertices)
    with pytest.raises(InputError, match="is cut short"):
        load(tmp_path, name, content[:-4])


def test_an_obj_that_ends_among_the_vertices_of_its_second_part_is_refused(tmp_path):
    content = exported(BALL, "plain.obj") + b"\no lid\n" + b"".join(b"v 0.1 0.0 0.%d\n" % z for z in range(10))
    with pytest.raises(InputError, match="10 of its 172 vertices are in no face"):
        load(tmp_path, "cut.obj", content)
