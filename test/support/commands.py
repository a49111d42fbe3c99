"""Runs `pose-eval` as a user does."""

import json
import subprocess
import sys

POSE_EVAL = [sys.executable, "-m", "pose_eval_ros"]


def pose_eval(*arguments, status=0, **options):
    done = subprocess.run([*POSE_EVAL, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def pose_eval_json(*arguments, **options):
    return json.loads(pose_eval(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    """The one message of a command that must refuse its input."""
    return pose_eval(*arguments, status=2, **options).stderr
