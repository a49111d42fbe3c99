import os
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree
from support.shapes import matrix, potato

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.meshes import FORMATS, load_model


def assert_same_points(model, points):
    assert len(model.points) == len(points)
    assert cKDTree(model.points).query(points)[0].max() < 1e-6


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_model_whatever_the_case_of_its_suffix(tmp_path, kind):
    mesh = potato()
    mesh.export(tmp_path / f"potato.{kind}")
    model = load_model((tmp_path / f"potato.{kind}").rename(tmp_path / f"Kartoffel ä.{kind.upper()}"))
    assert_same_points(model, mesh.vertices)
    assert trimesh.Trimesh(model.points, model.faces).volume == pytest.approx(mesh.volume, rel=1e-5)


def test_the_real_sugar_box_is_one_shape_in_four_files(data):
    first, *others = [load_model(path) for path in sorted((data / "meshes").iterdir())]
    assert len(first.points) == 8194
    for model in others:
        assert_same_points(model, first.points)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_obj_with_parts_quads_and_a_missing_material_is_one_model(tmp_path, start, newline):
    square = "v 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\no part{0}\nusemtl paint{0}\n"
    text = square.format(0) + "f 1 2 3 4\nmtllib gone.mtl\n" + square.format(2) + "f 5 6 7 8\n"
    (tmp_path / "two.obj").write_bytes((start + text.replace("\n", newline)).encode())
    model = load_model(tmp_path / "two.obj", "cm")
    assert_same_points(model, [[x, y, z] for x in (0, 0.01) for y in (0, 0.01) for z in (0, 0.02)])
    assert trimesh.Trimesh(model.points, model.faces).area == pytest.approx(2e-4)


def test_the_node_transforms_of_a_glb_are_applied_to_each_use_of_a_part(tmp_path):
    mesh, scene = potato(50), trimesh.Scene()
    parent, child = matrix((0, 0, 90), (0.3, 0, 0)), matrix((40, 0, 0), (0, 0.2, 0)) @ np.diag([2, 2, 2, 1])
    scene.add_geometry(mesh, node_name="parent", geom_name="part", transform=parent)
    scene.graph.update("child", "parent", matrix=child, geometry="part")
    scene.export(tmp_path / "two.glb")
    expected = [trimesh.transform_points(mesh.vertices, T) for T in (parent, parent @ child)]
    assert_same_points(load_model(tmp_path / "two.glb"), np.concatenate(expected))


def test_collada_in_its_own_unit_is_scaled_once(tmp_path):
    text = potato().apply_scale(1000).export(file_type="dae").decode()
    (tmp_path / "mm.dae").write_text(text.replace("<up_axis>", '<unit name="mm" meter="0.001"/><up_axis>'))
    for units in ("m", "mm"):
        assert_same_points(load_model(tmp_path / "mm.dae", units), potato().vertices)


@pytest.mark.parametrize("kind", ["ply", "obj", "glb"])
def test_a_file_of_points_has_no_faces(tmp_path, kind):
    trimesh.PointCloud(potato().vertices).export(tmp_path / f"cloud.{kind}")
    model = load_model(tmp_path / f"cloud.{kind}")
    assert model.faces is None
    assert_same_points(model, potato().vertices)


@pytest.mark.parametrize(
    ("scale", "units", "message"), [(1000, "m", "is 12.* m across.*units: mm.*units: cm"), (1, "mm", "units: m ")]
)
def test_an_implausible_size_is_refused_with_the_likely_unit(tmp_path, scale, units, message):
    potato().apply_scale(scale).export(tmp_path / "mug.ply")
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "mug.ply", units)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("damage", ["missing", "empty", "pointer"])
def test_a_file_that_is_no_mesh_is_refused_by_name(tmp_path, kind, damage):
    path = tmp_path / f"mug.{kind}"
    if damage != "missing":
        path.write_text("version https://git-lfs.github.com/spec/v1\nsize 12345\n" * (damage == "pointer"))
    with pytest.raises(InputError, match=f"mug.{kind}"):
        load_model(path)


@pytest.mark.parametrize(
    ("kind", "options"), [("ply", {}), ("ply", {"encoding": "ascii"}), ("stl", {}), ("glb", {}), ("dae", {})]
)
@pytest.mark.parametrize("kept", [0.2, 0.8])
def test_a_file_cut_short_is_refused(tmp_path, kind, options, kept):
    content = potato().export(file_type=kind, **options)
    (tmp_path / f"cut.{kind}").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=f"cut.{kind}"):
        load_model(tmp_path / f"cut.{kind}")


def test_the_cache_follows_the_content_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = tmp_path / "box.stl"
    for side in (0.1, 0.2, 0.1):
        trimesh.creation.box([side] * 3).export(path)
        os.utime(path, (0, 0))
        assert load_model(path).diameter_m == pytest.approx(side * 3**0.5)
    stored = list((tmp_path / "cache").rglob("*.npz"))
    assert len(stored) == 2
    for entry in stored:
        entry.write_bytes(entry.read_bytes()[:300])
    assert load_model(path).diameter_m == pytest.approx(0.1 * 3**0.5)
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))  # A file, so that nothing can be stored.
    assert load_model(path).diameter_m == pytest.approx(0.1 * 3**0.5)


def test_a_prepared_model_loads_without_the_mesh_libraries(tmp_path):
    potato().export(tmp_path / "potato.ply")
    load_model(tmp_path / "potato.ply")
    script = "import sys; from pose_eval_ros.io.meshes import load_model; load_model(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "potato.ply"], text=True).split()
    assert "numpy" in loaded and not {"trimesh", "scipy", "numba"} & set(loaded)


@pytest.mark.parametrize(
    ("kind", "options", "mark", "comment"),
    [
        ("obj", {"file_type": "obj"}, b"\nv ", b"\n# W\xfcrfel\nv "),
        ("stl", {"file_type": "stl_ascii"}, b"solid", b"solid W\xfcrfel"),
        ("ply", {"file_type": "ply"}, b"\nelement", b"\ncomment W\xfcrfel\nelement"),
        ("ply", {"file_type": "ply", "encoding": "ascii"}, b"\nelement", b"\ncomment W\xfcrfel\nelement"),
    ],
)
def test_a_name_or_comment_in_a_windows_code_page_does_no_harm(tmp_path, kind, options, mark, comment):
    content = potato(30).export(**options)
    content = content.encode() if isinstance(content, str) else content
    (tmp_path / f"named.{kind}").write_bytes(content.replace(mark, comment, 1))
    assert_same_points(load_model(tmp_path / f"named.{kind}"), potato(30).vertices)


@pytest.mark.parametrize(
    "faces",
    [
        ("f -4 -3 -2 -1", "f -4 -3 -2 -1"),
        ("vt 0 0\nf 1/1 2/1 3/1\nf 1/1 3/1 4/1", "f 5 6 7 8"),
        ("vn 0 0 1\n\tf\t1//1 2//1 3//1 4//1  # the floor", "f 5 6 \\\n 7 8"),
    ],
    ids=["relative indices", "one part textured", "tabs, comments and continued lines"],
)
def test_each_part_of_an_obj_keeps_its_own_vertices(tmp_path, faces):
    square = "v 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\n{1}\n"
    (tmp_path / "two.obj").write_text(square.format(0, faces[0]) + square.format(2, faces[1]))
    model = load_model(tmp_path / "two.obj")
    assert_same_points(model, [[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 2)])
    assert trimesh.Trimesh(model.points, model.faces).area == pytest.approx(2)


@pytest.mark.parametrize("face", ["0 1 2", "1 2 4", "1 2 x", "-4 -2 -1"])
def test_an_obj_whose_faces_name_no_vertex_is_refused(tmp_path, face):
    (tmp_path / "bad.obj").write_text(f"v 0 0 0\nv 1 0 0\nv 1 1 0\nf {face}\n")
    with pytest.raises(InputError, match=r"bad.obj is damaged"):
        load_model(tmp_path / "bad.obj")
