import io
import re

import pytest
from rich.console import Console

from pose_eval_ros.report.dashboard import Dashboard, InputRow, TrackRow

MUG = {"time_in_tolerance": 0.912, "failures": 2, "rate_hz": 30, "translation_m": 0.0123, "rotation_deg": 178.2}


def play(frames, terminal=True, width=100, height=24):
    """Shows each (time, tracks, inputs, notes). Gives the last screen, or the whole log."""
    now_s, file = [0.0], io.StringIO()
    console = Console(
        file=file, force_terminal=terminal, force_interactive=terminal, width=width, height=height, _environ={}
    )
    with Dashboard(console, lambda: now_s[0]) as board:
        for now_s[0], *rows in frames:
            start = file.tell()
            board.show(*rows)
        text = file.getvalue()[start if terminal else 0 :]
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", text) if terminal else text


def test_a_failure_reads_without_colour_and_stays_in_the_strip():
    states = ["ok"] * 8 + ["error", "ok", "ok", "ok"] + ["lost"] * 4
    inputs = [InputRow("/mocap", 120), InputRow("/depth", 0, "it has no publisher")]
    screen = play([(step / 4, [TrackRow("fp", "mug", state, **MUG)], inputs) for step, state in enumerate(states)])
    assert re.search(r"fp / mug +LOST +12.3 mm +178° +– +30.0 Hz +91.2%", screen)
    assert " ____X_##| 2 failures" in screen and "1 of 1 failing" in screen
    assert "! /depth: it has no publisher" in screen and "/mocap\xa0120\xa0Hz" in screen


@pytest.mark.parametrize("terminal", [True, False])
def test_a_stale_track_is_failing_and_a_small_judged_share_is_shown(terminal):
    shown = play([(0, [TrackRow("fp", "mug", "stale", judged_share=0.25, **MUG)])], terminal, width=80)
    assert "STALE" in shown and "only 25.0% judged" in shown
    if terminal:
        assert "1 of 1 failing" in shown and "=|" in shown and "=\xa0stale" in shown and "#\xa0lost" in shown


@pytest.mark.parametrize(("width", "height"), [(80, 24), (40, 12), (200, 60)])
def test_many_tracks_fit_the_terminal_and_the_failing_one_is_shown(width, height):
    tracks = [TrackRow("fp", f"o{index}", "error" if index == 70 else "ok") for index in range(100)]
    inputs = [InputRow(f"/topic{index}", 0, "it has no publisher") for index in range(50)]
    lines = play([(0, tracks, inputs)], width=width, height=height).splitlines()
    assert len(lines) <= height and max(map(len, lines)) <= width
    assert "fp / o70" in lines[2] and any("more tracks" in line for line in lines)


@pytest.mark.parametrize("terminal", [True, False])
def test_names_stay_text(terminal):
    shown = play([(0, [TrackRow("[bold]a", "\x1b[2Jb", "ok")], [InputRow("/t", 1, "[/x]\x07")])], terminal)
    assert "[bold]a / \\x1b[2Jb" in shown and "[/x]\\x07" in shown


def test_a_log_has_a_line_for_each_change_and_repeats_rarely():
    frames = [
        (
            step / 4,
            [TrackRow("fp", "mug", "error" if step in (8, 9) else "ok", **MUG)],
            [],
            [f"{step + 2} poses had no depth."],
        )
        for step in range(60)
    ]
    lines = play(frames, terminal=False).splitlines()
    assert [line.split(",")[0].strip() for line in lines] == [
        "0.0 s  2 poses had no depth.",
        "0.0 s  fp / mug: OK",
        "2.0 s  fp / mug: ERROR",
        "2.5 s  fp / mug: OK",
        "12.5 s  fp / mug: OK",
    ]
