"""Scenarios from the product's own simulator, which adds camera info, rendered images and a mesh.

scenario = simulated_scenario(seed=3, faults=["flip", "lost"])
bag, config = scenario.write_bag(tmp_path / "bag"), scenario.write_config(tmp_path)
expected_episodes(scenario)  # What scoring should find.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pose_eval_ros.perception.faults import FAULT_SIZES, Fault, SimulatedEstimator, add_pose_noise
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.perception.scene_mesh import write_drill
from support.scenario import topics
from support.scenario.model import Scenario, Trajectory
from support.scenario.poses import errors, invert, to_matrix
from support.scenario.times import ns

INFO, COLOR, DEPTH = "/camera/camera_info", "/camera/color", "/camera/depth"
MAX_LATENCY_S = 0.2
MAX_AGE_S = 0.5
HOLD_FOREVER = {"max_age_s": float("inf")}
KNOCK_M = 0.08
CYCLE_S, LOOK_S, KNOCK_S = 3.0, 0.2, 1.5  # The last two count from the start of a cycle.


@dataclass
class Simulation:
    """What a simulated scenario has besides poses."""

    scene: Scene
    faults: list
    frame_s: np.ndarray  # When the camera took its frames.

    def settings(self, images):
        camera = {"info": INFO, **({"color": COLOR, "depth": DEPTH} if images else {})}
        return {"camera": camera, "tolerance": {"max_latency_s": MAX_LATENCY_S}}

    def topics(self, images):
        sent = {INFO: topics.camera_infos(self.frame_s, self.scene.camera)}
        if images:
            from pose_eval_ros.perception.scene_images import SceneRenderer

            colors, depths_m = zip(*map(SceneRenderer(self.scene).render, self.frame_s))
            depths_mm = (np.round(depth_m * 1000).astype("<u2") for depth_m in depths_m)
            sent[COLOR] = topics.images(self.frame_s, colors, "rgb8")
            sent[DEPTH] = topics.images(self.frame_s, depths_mm, "16UC1")
        return sent

    def write_mesh(self, path):
        write_drill(path)


def simulated_scenario(
    seed=0,
    seconds=None,
    faults=(),
    *,
    scene=None,
    speed=1.0,
    rate_hz=30,
    truth_hz=120,
    truth_noise=(0.0001, 0.02),
    **estimator,
):
    """`faults` holds Faults, or kinds to plant in turn. `estimator` is noise_m, noise_deg and latency_s.

    At full `speed` the drill now and then turns too far between two right poses. At half of it, none goes stale.
    """
    faults = faults_in_turn(faults, seed) if all(isinstance(fault, str) for fault in faults) else list(faults)
    seconds = seconds or max((fault.end_s + 3 for fault in faults), default=10)
    scene = scene or Scene(seed, speed=speed, bodies=1 + any(fault.kind == "swap" for fault in faults))
    frame_s = np.arange(0.05, seconds - 0.05, 1 / rate_hz)
    rows = SimulatedEstimator(scene, faults, seed=seed, **estimator).estimate(frame_s)
    estimates = Trajectory(rows["time_s"], rows["pose"], rows["arrival_s"] - rows["time_s"])

    names = ("drill", "spare")[: scene.bodies]
    motions = {name: partial(scene.T_world_object, body=body) for body, name in enumerate(names)}
    if scene.camera_moves:
        motions["camera"] = scene.T_world_camera
    truth_s, random = np.arange(0, seconds + 0.1, 1 / truth_hz), np.random.default_rng([seed, 2])
    bodies = {
        name: Trajectory(truth_s.copy(), add_pose_noise(motion(truth_s), *truth_noise, random), 0.003, "world")
        for name, motion in motions.items()
    }
    camera, simulation = None if scene.camera_moves else scene.T_world_camera(), Simulation(scene, faults, frame_s)
    return Scenario(motions, bodies, estimates, random, seconds, rate_hz, scene.speed, camera, simulation=simulation)


def faults_in_turn(kinds, seed=0, pause_s=3.0):
    """One Fault of each kind, each after a clean pause, with random lengths, sizes and directions."""
    random = np.random.default_rng(seed)
    faults = []
    for kind in kinds:
        start_s = (faults[-1].end_s if faults else 0.0) + pause_s + random.uniform(0, 0.5)
        length_s = random.uniform(1.0, 2.0) + (1.5 if kind == "drift" else 0.0)
        size = FAULT_SIZES[kind] * random.uniform(0.85, 1.0 if kind == "flip" else 1.25)
        x, y, z = random.normal(size=3).tolist()
        faults.append(Fault(kind, start_s, start_s + length_s, size, (x, y, z)))
    return faults


def expected_episodes(scenario):
    """What each fault should give under `config()`, on the arrival clock: kind, cause, start_ns and end_ns.

    The cause is "" except for an `error`. Errors come from SciPy and the scene, not from the evaluator.
    """
    sent, episodes = scenario.estimates, []
    valid = np.isfinite(sent.pose).all(axis=1)
    time_s, arrival_ns = sent.time_s[valid], sent.arrival_ns[valid]
    translation_m, rotation_deg = errors(sent.pose[valid], scenario.true_poses(time_s))
    wrong, late = (translation_m >= 0.05) | (rotation_deg >= 5), arrival_ns - ns(time_s) > MAX_LATENCY_S * 1e9
    for fault in scenario.simulation.faults:
        first, after = np.searchsorted(time_s, [fault.start_s, fault.end_s])
        if fault.kind == "lost":
            episode = "lost", "", arrival_ns[first - 1] + int(MAX_AGE_S * 1e9)
        elif fault.kind == "invalid":
            episode = "lost", "", sent.arrival_ns[sent.time_s.searchsorted(fault.start_s)]
        elif fault.kind == "late":
            episode = "late", "", arrival_ns[first]
            after += np.argmin(late[after:])
        else:
            episode = "error", fault.kind, arrival_ns[first + np.argmax(wrong[first:after])]
        episodes.append(dict(zip(("kind", "cause", "start_ns", "end_ns"), (*episode, arrival_ns[after]))))
    return episodes


def failing_scenario(seed, share, seconds=10, **options):
    """Its estimates are 20 cm off for that share of the run, in the middle of it."""
    scenario = simulated_scenario(seed, seconds, truth_hz=30, **options)
    count = len(scenario.estimates.pose)
    scenario.estimates.pose[np.abs(np.arange(count) + 0.5 - count / 2) < share * count / 2, 0] += 0.2
    return scenario


def knocked_scenario(cycles=4, **options):
    """A resting part is seen once in each cycle, and is then knocked 80 mm along the world's x axis, or back."""
    scenario = simulated_scenario(0, cycles * CYCLE_S, scene=Scene(0, speed=0, **options), rate_hz=20)
    truth, estimates = scenario.truth, scenario.estimates

    def shift_m(time_s):
        return KNOCK_M * ((time_s + CYCLE_S - KNOCK_S) // CYCLE_S % 2)

    estimates.keep(np.isclose(estimates.time_s % CYCLE_S, LOOK_S))
    truth.pose[:, 0] += shift_m(truth.time_s)
    estimates.pose[:, :3] += np.outer(shift_m(estimates.time_s), to_matrix(invert(scenario.camera))[:3, 0])
    return scenario
