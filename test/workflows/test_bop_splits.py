"""Each camera of these datasets sees the object elsewhere, so only the right split and sensor score 1."""

import shutil

import pytest
from support.bop_sets import SMALL, write_dataset, write_results
from support.commands import pose_eval
from support.shapes import matrix, potato

from pose_eval_ros.errors import InputError
from pose_eval_ros.workflows.bop import bop

CAMERAS = {
    "tless": ["test_primesense", "test_kinect"],
    "hb": ["test_primesense", "val_primesense", "val_kinect"],
    "itodd": ["test", "val"],
    "ipd": ["test/photoneo", "test/cam1"],
    "xyzibd": ["test/xyz", "test/photoneo"],
    "itoddmv": ["test/3dlong", "test/cam0"],
    "lmo": ["test"],
    "lm": ["test"],
}


def seen_by(dataset, camera):
    return matrix(xyz=(0, 0.3 * CAMERAS[dataset].index(camera), 1))


@pytest.fixture
def datasets(tmp_path):
    for dataset, cameras in CAMERAS.items():
        root = tmp_path / "bop" / dataset
        for camera in cameras:
            images = {(1, 0): [(1, seen_by(dataset, camera), 1.0)]}
            made = write_dataset(tmp_path / "made", {1: (potato(30), {})}, images, SMALL, depth=False)
            shutil.copytree(made, root, ignore=shutil.ignore_patterns("test"), dirs_exist_ok=True)
            split, _, sensor = camera.partition("/")
            (root / split / "000001").mkdir(parents=True, exist_ok=True)
            for path in (made / "test/000001").iterdir():
                shutil.copy(path, root / split / "000001" / f"{path.stem}{'_' * bool(sensor)}{sensor}.json")
    return tmp_path / "bop"


def results(datasets, name, dataset, camera):
    return write_results(datasets.parent / name, [(1, 0, 1, 1, seen_by(dataset, camera))])


def outcome(files, root, **options):
    """For each file its score and what it was scored against, and then the findings."""
    summary = bop(files, root, errors="mssd", **options).summary
    used = [(it["ar_mssd"], "/".join(filter(None, (it["split"], it["sensor"])))) for it in summary["datasets"]]
    return [*used, *(finding["code"] for finding in summary["findings"])]


@pytest.mark.parametrize(
    ("name", "dataset", "camera", "options"),
    [
        ("m_tless-test.csv", "tless", "test_primesense", {}),
        ("m_tless-test-kinect.csv", "tless", "test_kinect", {}),
        ("m_tless-test-kinect_5ed0eecc-96f8.csv", "tless", "test_kinect", {}),
        ("my_net-v1.2_TLESS-test-kinect.csv", "tless", "test_kinect", {}),
        ("m_tless-test-kinect.csv", "tless", "test_kinect", {"split": "test"}),
        ("m_tless-test-kinect.csv", "tless", "test_primesense", {"split": "test_primesense"}),
        ("tless.csv", "tless", "test_primesense", {}),
        ("m_hbs-val.csv", "hb", "val_primesense", {}),
        ("m_hb-val-kinect.csv", "hb", "val_kinect", {}),
        ("net_no-val_itodd.csv", "itodd", "test", {}),
        ("m_itodd-val.csv", "itodd", "val", {}),
        ("m_itodd-test.csv", "itodd", "val", {"split": "val"}),
        ("lm-net_lmo-test-v2.csv", "lmo", "test", {}),
        ("m_itoddmv-test.csv", "itoddmv", "test/3dlong", {}),
        ("m_ipd-test.csv", "ipd", "test/cam1", {"sensor": "cam1"}),
    ],
)
def test_the_name_of_the_file_chooses_the_split_unless_an_option_does(datasets, name, dataset, camera, options):
    for root in (datasets, datasets / dataset):
        assert outcome(results(datasets, name, dataset, camera), root, **options) == [(1, camera)]


@pytest.mark.parametrize(("sensor", "ipd"), [(None, "test/photoneo"), ("ipd=cam1", "test/cam1")])
def test_each_dataset_has_its_own_sensor(datasets, sensor, ipd):
    cameras = {"ipd": ipd, "xyzibd": "test/xyz", "lmo": "test"}
    files = [results(datasets, f"m_{name}-test.csv", name, camera) for name, camera in cameras.items()]
    assert outcome(files, datasets, sensor=sensor) == [(1, camera) for camera in cameras.values()]
    assert outcome(files[::2], datasets, sensor=ipd[5:]) == [(1, ipd), (1, "test")]


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (["ipd-test", "xyzibd-test"], {"sensor": "photoneo"}, "BOP scores xyzibd with xyz.*DATASET=photoneo"),
        (["tless-test"], {"sensor": "kinect"}, "fits no dataset.*--split"),
        (["ipd-test"], {"sensor": "cam9"}, "these sensors: cam1, photoneo"),
        (["tless-test-canon"], {}, "named for the split test_canon.*test_kinect, test_primesense"),
        (["lm-test", "lmo-test"], {"targets": "targets.json"}, "one dataset"),
    ],
)
def test_a_choice_that_would_score_the_wrong_camera_is_refused(datasets, names, options, cause):
    with pytest.raises(InputError, match=cause):
        outcome([write_results(datasets.parent / f"m_{name}.csv", []) for name in names], datasets, **options)


@pytest.mark.parametrize(
    ("name", "dataset", "camera", "absent", "expected"),
    [
        ("m_tless-test.csv", "tless", "test_kinect", "test_primesense", [(1, "test_kinect"), "split_assumed"]),
        ("m_itodd-test.csv", "itodd", "val", "test", [(1, "val"), "split_assumed"]),
        ("m_ipd-test.csv", "ipd", "test/cam1", "test/*/*photoneo.json", [(1, "test/cam1"), "sensor_assumed"]),
        ("m_lmo-test.csv", "lmo", "test", "test_targets*", [(1, "test"), "targets_assumed"]),
        ("m_lmo-test.csv", "lm", "test", "nothing", [(1, "test"), "other_dataset"]),
        ("m_ipd-test.csv", "ipd", "test/cam1", "nothing", [(0, "test/photoneo"), "other_camera"]),
        (
            "m_tless-test_kinect.csv",
            "tless",
            "test_kinect",
            "nothing",
            [(0, "test_primesense"), "split_assumed", "other_camera"],
        ),
    ],
)
def test_a_doubtful_choice_gets_a_finding(datasets, name, dataset, camera, absent, expected):
    for path in list((datasets / dataset).glob(absent)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert outcome(results(datasets, name, dataset, camera), datasets / dataset) == expected


def test_the_terminal_and_the_report_say_what_was_used(datasets):
    files = (
        results(datasets, "m_tless-test-kinect.csv", "tless", "test_kinect"),
        results(datasets, "m_ipd-test.csv", "ipd", "test/photoneo"),
    )
    printed = pose_eval("bop", *files, "--dataset", datasets, "--errors", "mssd", "--out", datasets.parent / "out")
    for text in (printed.stdout, (datasets.parent / "out/report.html").read_text()):
        assert "tless: split test_kinect" in text and "ipd: split test, sensor photoneo" in text
