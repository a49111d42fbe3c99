import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.sources import Source, parse_source
from pose_eval_ros.io.config_files import load_config

OBJECTS, ESTIMATORS = "objects: {mug: }\n", "estimators: {net: {source: /net}}\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "rig.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "rig.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("/vrpn/mug/pose", Source("topic", "/vrpn/mug/pose")),
        ("/ORB-SLAM", Source("topic", "/ORB-SLAM")),
        ("bodies#Rigid Body 1", Source("topic", "bodies", "Rigid Body 1")),
        ("tf:camera:tag36h11:0", Source("tf", "tag36h11:0", parent="camera")),
        ("tf:tag36h11:0:camera", Source("tf", "camera", parent="tag36h11:0")),
        ("kitti:poses.txt", Source("file", "poses.txt", layout="kitti")),
        ("take#2/run.csv#mug", Source("file", "take#2/run.csv", "mug")),
    ],
)
def test_sources(text, source):
    assert parse_source(text) == source
    assert str(source) == text


def test_paths_are_relative_to_the_file_or_in_a_package(load, tmp_path, monkeypatch):
    (tmp_path / "share/rig").mkdir(parents=True)
    (tmp_path / "poses").touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    config = load(
        "objects: {mug: {mesh: {path: 'package://rig/mug.ply'}}, box: {mesh: box.obj}}\n"
        "estimators: {net: {source: poses, object: mug}}\n"
        "frames: [{child: mug, source: 'take.csv#mug'}, {child: box, source: mocap/box}]"
    )
    assert [entry.mesh.path for entry in config.objects.values()] == [
        tmp_path / "share/rig/mug.ply",
        tmp_path / "box.obj",
    ]
    assert [frame.source for frame in config.frames] == [f"{tmp_path}/take.csv#mug", "mocap/box"]
    assert parse_source(config.estimators["net"].source).name == str(tmp_path / "poses")


def test_an_objects_tolerance_overrides_the_shared_one_key_by_key(load):
    config = load(
        "objects: {mug: {tolerance: {rotation_deg: null}}}\n" + ESTIMATORS + "tolerance: {translation_m: 1e-2}"
    )
    assert config.tolerance_of("mug").limits() == {"translation_m": 0.01}


def test_a_limit_left_blank_is_not_lifted(load):
    assert load(OBJECTS + ESTIMATORS + "tolerance:\n  rotation_deg:\n").tolerance_of("mug").rotation_deg == 5


def test_names_stay_as_they_are_written(load):
    config = load(
        "objects: {no: {labels: [014, 7, 1_0, 12:30]}}\n" + ESTIMATORS + "camera:\ntags: {day: 2024-01-02, lit: yes}"
    )
    assert config.objects["no"].labels == ["014", "7", "1_0", "12:30"]
    assert config.tags == {"day": "2024-01-02", "lit": "yes"}


def test_a_task_limit_moves_the_default_limits_to_the_task_frame(load):
    config = load("objects: {mug: {task: {}, tolerance: {across_m: 0.001}}}\n" + ESTIMATORS)
    assert config.tolerance_of("mug").limits() == {"approach_m": 0.05, "across_m": 0.001, "roll_deg": 5, "tilt_deg": 5}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(load, encoding):
    assert load((OBJECTS + ESTIMATORS).replace("\n", "\r\n").encode(encoding)) == load(OBJECTS + ESTIMATORS)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OBJECTS + ESTIMATORS + "tolerence: {}", "tolerence: unknown key. Did you mean tolerance"),
        (OBJECTS + ESTIMATORS + "tolerance: {translation_mm: 5}", "Did you mean translation_m"),
        ("objects: {mug: {symmetry: {axis: z, ordr: 2}}}\n" + ESTIMATORS, "mug.symmetry.ordr: .*Did you mean order"),
        ("objects: {mug: {mesh: {path: a.ply, units: feet}}}\n" + ESTIMATORS, "mug.mesh.units: should be 'm'"),
        (OBJECTS, "estimators: is missing"),
        (OBJECTS + "estimators: {net: {source: /net, object: cup}}", "'cup' is not under objects"),
        (OBJECTS + ESTIMATORS + "frames: [{child: mug, xyz: [0, 0, 1]}]", "frames.0: a fixed edge needs a parent"),
        (OBJECTS + ESTIMATORS + "frames: [{child: a, parent: b}, {child: b, parent: a}]", "loop"),
        (OBJECTS + ESTIMATORS + "frames: [{child: a, parent: b}, {child: a, parent: c}]", "one parent"),
        (OBJECTS + ESTIMATORS + "tolerance: {add_m: 0.01}", "tolerance.add_m: it needs a mesh"),
        (OBJECTS + ESTIMATORS + "tolerance: {translation_m: .nan}", "translation_m: should be greater than 0"),
        (OBJECTS + ESTIMATORS + OBJECTS, "'objects' stands twice"),
        (OBJECTS + "estimators:\n\tnet: {}", "line 3"),
        ("", "is not a config"),
        (b"\xff\x00\x80", "not YAML"),
        (BOMB, "aliases"),
        ("[" * 5000, "not YAML"),
    ],
)
def test_a_bad_config_is_refused_with_the_place_and_the_fix(load, content, message):
    with pytest.raises(InputError, match=f"(?s)rig.yaml.*{message}"):
        load(content)
