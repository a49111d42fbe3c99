"""The demo's topics and planted faults, and the mesh and config for its monitor."""

from pathlib import Path

from pose_eval_ros.perception.faults import Fault
from pose_eval_ros.perception.scene import CAMERA_FRAME, WORLD_FRAME, Scene
from pose_eval_ros.perception.scene_mesh import write_drill

MOCAP_TOPIC = "/sim/mocap/drill"
INFO_TOPIC = "/sim/camera/camera_info"
COLOR_TOPIC = "/sim/camera/color"
DEPTH_TOPIC = "/sim/camera/depth"
ESTIMATE_TOPIC = "/sim/estimate"
TRACKER_TOPIC = "/tracker/pose"
MESH_NAME, CONFIG_NAME = "drill.ply", "config.yaml"
CONFIG_HEADING = "# Everything here is simulated: the drill, the mocap system and the camera."

SPEED = 0.4  # Of the scene. Any faster, and the drill would turn too far between two correct estimates.
# One fault every four seconds, each while the drill is not occluded. The cycle repeats.
FAULTS = (
    Fault("lag", 2.0, 3.2, size=0.9),
    Fault("flip", 6.0, 7.2),
    Fault("lost", 10.0, 11.4),
    Fault("drift", 13.6, 15.6, size=0.045),
    Fault("frozen", 18.0, 19.2),
    Fault("jump", 22.0, 23.2),
    Fault("late", 26.0, 27.2),
    Fault("invalid", 30.0, 31.4),
)
FAULTS_REPEAT_S = 32.0

_CONFIG = """\
{heading}
objects:
  drill: {{mesh: {mesh}}}
estimators:
  simulated: {{source: {estimate}, object: drill}}  # The truth with noise, latency and planted faults.
{tracker}frames:
  - {{child: drill, source: {mocap}}}
  - child: {camera}
    parent: {world}
    xyz: {xyz}
    quat_xyzw: {quaternion}
camera: {{info: {info}, color: {color}, depth: {depth}}}
tolerance: {{translation_m: 0.05, rotation_deg: 5, max_latency_s: 0.25}}
"""
_TRACKER = (
    f"  tracker: {{source: {TRACKER_TOPIC}, object: drill}}  # A real tracker, which sees only the depth images.\n"
)


def write_demo_files(folder: Path, seed: int = 0, tracker: bool = False) -> Path:
    """Writes the mesh and the config into an empty folder, and gives the config's path."""
    T_world_camera = Scene(seed).T_world_camera().round(9).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    write_drill(folder / MESH_NAME)
    config = _CONFIG.format(
        heading=CONFIG_HEADING,
        mesh=MESH_NAME,
        estimate=ESTIMATE_TOPIC,
        tracker=_TRACKER if tracker else "",
        mocap=MOCAP_TOPIC,
        camera=CAMERA_FRAME,
        world=WORLD_FRAME,
        xyz=T_world_camera[:3],
        quaternion=T_world_camera[3:],
        info=INFO_TOPIC,
        color=COLOR_TOPIC,
        depth=DEPTH_TOPIC,
    )
    (folder / CONFIG_NAME).write_text(config, encoding="utf-8")
    return folder / CONFIG_NAME
