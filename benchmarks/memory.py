"""The peak memory of the commands on long bags of other recorders: many objects, many hours, and a busy /tf."""

import shutil

import trimesh
import yaml

from benchmarks import bag_inputs
from benchmarks.commands import write_bag
from benchmarks.harness import POSE_EVAL, Row, command_cost, duration

MAX_MB = 300
EDGES, EDGE_HZ = 200, 20
INTRINSICS = {"fx": 150, "fy": 150, "cx": 80, "cy": 60, "width": 160, "height": 120}
COMMANDS = [
    "score bag -c rig.yaml --json",
    "init bag",
    "doctor bag -c rig.yaml",
    "calibrate bag -c rig.yaml --object body0",
    "export bag -c rig.yaml --out tum",
    "export bag -c with_meshes.yaml --format bop --out bop",
]
BUSY_TF_COMMANDS = ["score --json", "doctor", "calibrate", "export --out tum"]


def run(options):
    seconds = 3600 if options.full else 120
    for title, objects, length_s in ("50 objects", 50, seconds), ("one object", 1, 10 * seconds):
        write_bag(folder := options.scratch / "objects", options.seed, objects, length_s)
        _write_config_with_meshes(folder)
        yield from (_row(words, f"{title} for {length_s} s", folder) for words in COMMANDS)
        shutil.rmtree(folder)
    (folder := options.scratch / "tf").mkdir()
    write_busy_tf(folder / "bag", options.seed, seconds)
    for words in ["init bag", *(f"{words} bag --truth /truth --estimate /estimate" for words in BUSY_TF_COMMANDS)]:
        yield _row(words, f"{EDGES} other edges on /tf at {EDGE_HZ} Hz for {seconds} s", folder)
    shutil.rmtree(folder)


def _row(words, title, folder):
    cost = command_cost([*POSE_EVAL, *words.split()], cwd=folder)
    peak = f"{cost.peak_mb:.0f} MB"
    return Row(f"`{words}`, {title}", duration(cost.cpu_s), "", peak, f"{MAX_MB} MB", cost.peak_mb < MAX_MB)


def _write_config_with_meshes(folder):
    trimesh.creation.box([0.2, 0.12, 0.06]).export(folder / "box.ply")
    config = yaml.safe_load((folder / "rig.yaml").read_text())
    config["objects"] = {name: {"mesh": "box.ply"} for name in config["objects"]}
    (folder / "with_meshes.yaml").write_text(yaml.safe_dump(config | {"camera": {"intrinsics": INTRINSICS}}))


def write_busy_tf(path, seed, seconds):
    def parts():
        for minute, messages in enumerate(bag_inputs.slices(seconds, seed)):
            stamp_ns = bag_inputs.stamps(60 * minute, min(60 * minute + 60, seconds), EDGE_HZ)
            pose = bag_inputs.motion(stamp_ns, seed)
            yield messages + [
                bag_inputs.messages("tf", "/tf", f"link{n}", stamp_ns, pose, 1000 + n) for n in range(EDGES)
            ]

    return bag_inputs.write_mcap(path, parts())
