"""Whether the verdict on a grasp agrees with physics, and what the gate gains, in the MuJoCo cell of the examples."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness import Row

CELL = Path(__file__).resolve().parents[1] / "examples" / "pick_cell"
SPEED = 4
NEAR = 0.25  # A pick is near the limit if its worst error is within this share of it, on either side.


def run(options):
    if not (find_spec("mujoco") and find_spec("rclpy")):
        yield Row("Picks in the MuJoCo cell", "skipped: it needs mujoco and rclpy")
        return
    fitting_picks, picks = (600, 300) if options.full else (300, 210)
    tracks, _ = run_cell(options.scratch / "fitting", "--picks", fitting_picks, "--seed", options.seed)
    limits = {track["object"]: track["outcomes"]["supported_tolerance"]["limits"] for track in tracks}
    config = yaml.safe_load((CELL / "config.yaml").read_text())
    for name, own in limits.items():
        config["objects"][name]["tolerance"] = own
        found = ", ".join(f"`{key}` {limit:.3g}" for key, limit in own.items() if limit)
        yield Row(f"Supported tolerance of the {name}, from {fitting_picks // len(limits)} picks", found)
    (fitted := options.scratch / "fitted.yaml").write_text(yaml.safe_dump(config))

    fresh = "--picks", picks, "--seed", options.seed + 1, "--config", fitted
    _, ungated = run_cell(options.scratch / "ungated", *fresh)
    yield from _agreement("New picks", ungated, limits)
    _, gated = run_cell(options.scratch / "gated", *fresh, "--gated")
    yield _success("Without the gate", ungated)
    yield _success("With the gate", gated)
    yield _cost_of_gate(ungated, gated)
    if options.full:
        _, hidden = run_cell(options.scratch / "hidden", *fresh, "--hide-markers")
        yield from _agreement("The same picks, markers hidden by the gripper", hidden, limits)


def run_cell(out, *arguments):
    command = [sys.executable, CELL / "run.py", "--out", out, "--speed", SPEED, *arguments]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return read_results(out)


def read_results(out):
    """The monitor's tracks, and the cell's own log of picks. Each pick gets the monitor's `attempt`, or None."""
    tracks = json.loads((out / "monitor" / "summary.json").read_text())["tracks"]
    picks = [json.loads(line) | {"attempt": None} for line in (out / "picks.jsonl").read_text().splitlines()]
    orders_ns = np.array([pick["order_ns"] for pick in picks])
    for track in tracks:
        for attempt in track["attempts"]["each"]:
            pick = picks[orders_ns.searchsorted(attempt["time_ns"]) - 1]
            if pick["object"] == track["object"]:
                pick["attempt"] = pick["attempt"] or attempt
    return tracks, picks


def _agreement(work, picks, limits):
    """A grasp that the monitor missed or left unjudged counts as a disagreement."""
    grasps = [pick for pick in picks if pick["held"] is not None]
    states = np.array([pick["attempt"]["state"] if pick["attempt"] else "unjudged" for pick in grasps])
    held, ok, judged = np.array([pick["held"] for pick in grasps]), states == "ok", states != "unjudged"
    agrees = judged & (ok == held)
    table = [
        f"{name}: {(rows & held).sum()} held, {(rows & ~held).sum()} missed"
        for name, rows in {"ok": ok, "not ok": judged & ~ok, "unjudged": ~judged}.items()
    ]
    result = f"{agrees.sum()} of {len(grasps)} agree, {agrees.mean():.1%}"
    yield Row(work, "; ".join(table), "", result, "95% of 200", bool(agrees.mean() >= 0.95 and len(grasps) >= 200))
    ratios = np.array([_worst_ratio(pick["attempt"] or {}, limits[pick["object"]]) for pick in grasps])
    planted = np.array([pick["fault"] != "none" for pick in grasps])
    for name, rows in {f"within {NEAR:.0%} of the limit": abs(ratios - 1) <= NEAR, "with a fault": planted}.items():
        share = f"{rows.sum()} picks, {rows.mean():.0%} of all"
        yield Row(f"Of those, {name}", share, "", f"{agrees[rows].sum()} agree")


def _worst_ratio(attempt, limits):
    return max(((attempt.get(name) or 0) / limit for name, limit in limits.items() if limit), default=0)


def _success(work, picks):
    held, missed, called_off = ([pick["held"] for pick in picks].count(value) for value in (True, False, None))
    counts = f"{held} held, {missed} missed, {called_off} called off"
    wait = f"mean wait {np.mean([pick['wait_s'] for pick in picks]):.2f} s"
    result = f"{held / len(picks):.1%} of orders, {held / (held + missed):.1%} of grasps"
    return Row(work, f"{counts}; {wait}", "", result)


def _cost_of_gate(ungated, gated):
    """Both runs meet the same faults, so the run without the gate shows what each withheld pose would have done."""

    def image(pick):
        return pick["pose_ns"] and pick["pose_ns"] - pick["order_ns"]

    pairs = [(plain, checked) for plain, checked in zip(ungated, gated) if plain["pose_ns"]]
    refused = [plain for plain, checked in pairs if not checked["pose_ns"]]
    delayed = [plain for plain, checked in pairs if checked["pose_ns"] and image(checked) > image(plain)]
    good = sum(bool(plain["attempt"]) and plain["attempt"]["state"] == "ok" for plain in refused + delayed)
    counts = f"{len(delayed)} waited for a later pose, {len(refused)} refused"
    return Row("Picks that the gate held up", counts, "", f"{good} of them had a good first pose")
