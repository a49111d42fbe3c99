"""Runs bop_toolkit as the peer. `--toolkit` names its checkout, whose `.venv` is used if it has one.

Run as a script with that Python, this file times the toolkit's error functions on the inputs in an .npz file.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def python_of(toolkit):
    own = toolkit.absolute() / ".venv" / "bin" / "python"
    return own if own.exists() else Path(sys.executable)


def environment(toolkit, **more):
    """One thread, bytecode kept, and OpenGL in software with no display."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {
        "PATH": f"{python_of(toolkit).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(toolkit.absolute()),
        "EGL_PLATFORM": "surfaceless",
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LP_NUM_THREADS", "BOP_NUM_WORKERS"), "1"),
        **{name: str(value) for name, value in more.items()},
    }


def function_times(toolkit, inputs):
    """CPU seconds for one pose, by error."""
    output = subprocess.check_output([python_of(toolkit), __file__, inputs], env=environment(toolkit), text=True)
    return json.loads(output.splitlines()[-1])


def _time_functions(path):
    from bop_toolkit_lib import inout, misc, pose_error
    from bop_toolkit_lib.rendering import renderer

    inputs = dict(np.load(path))
    points, K, diameter = inout.load_ply(str(inputs["mesh"]))["pts"], inputs["K"], float(inputs["diameter_mm"])
    pairs = [(a[:3, :3], 1000 * a[:3, 3:], b[:3, :3], 1000 * b[:3, 3:]) for a, b in zip(inputs["est"], inputs["true"])]
    none = misc.get_symmetry_transformations({}, 0.01)
    turns = misc.get_symmetry_transformations({"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0] * 3}]}, 0.01)
    gl = renderer.create_renderer(640, 480, "vispy", mode="depth")
    gl.add_object(1, str(inputs["mesh"]))
    depth, taus = 1000 * inputs["depth"], np.arange(0.05, 0.51, 0.05)
    functions = {
        "ADD": lambda pair: pose_error.add(*pair, points),
        "ADD-S": lambda pair: pose_error.adi(*pair, points),
        "MSSD": lambda pair: pose_error.mssd(*pair, points, none),
        "MSPD": lambda pair: pose_error.mspd(*pair, K, points, none),
        "MSSD, a continuous symmetry": lambda pair: pose_error.mssd(*pair, points, turns),
        "MSPD, a continuous symmetry": lambda pair: pose_error.mspd(*pair, K, points, turns),
        "VSD, ten tolerances": lambda pair: pose_error.vsd(*pair, depth, K, 15, taus, True, diameter, gl, 1),
    }
    times = {}
    for name, function in functions.items():
        for _ in range(2):
            start = time.process_time()
            for pair in pairs:
                function(pair)
            times[name] = min(times.get(name, np.inf), (time.process_time() - start) / len(pairs))
    print(json.dumps(times))


if __name__ == "__main__":
    sys.path.pop(0)  # The other benchmarks must not shadow the toolkit's imports.
    _time_functions(sys.argv[1])
