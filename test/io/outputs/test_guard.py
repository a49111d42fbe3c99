import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.files import contents

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.outputs.guard import claim_file, claim_folder, guard_files, protect, staged, write_text
from pose_eval_ros.io.outputs.kinds import starts_with

OURS = starts_with("ours")
KINDS = dict.fromkeys(["old/a", "new/b", "c", "marker"], OURS)
OLD, NEW = ["old/a", "c", "marker"], ["new/b", "c", "marker"]
MOVES = 7  # The journal, three files out and three in.


@guard_files()
def write_set(folder, names, text, during=lambda: None):
    claim_folder(folder, KINDS, overwrite=True)
    during()
    with staged(folder, list(KINDS)) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text)


def as_another_command(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def failing_at_move(number, fail):
    """A stand-in for Path.replace."""
    replace, calls = Path.replace, iter(range(1000))
    return lambda source, target: fail() if next(calls) == number else replace(source, target)


def test_a_set_replaces_the_earlier_one_and_leaves_nothing_else_behind(tmp_path):
    write_set(tmp_path, OLD, "ours 1")
    write_set(tmp_path, NEW, "ours 2")
    assert contents(tmp_path) == {"new": None} | dict.fromkeys(NEW, b"ours 2")


@pytest.mark.parametrize("declared_first", [True, False])
@pytest.mark.parametrize("output", ["data/input", "hard", "soft", "linked/input", "absent/../data/input"])
def test_an_input_is_known_by_any_path(tmp_path, output, declared_first):
    (tmp_path / "data").mkdir()
    (source := tmp_path / "data/input").write_text("ours")
    os.link(source, tmp_path / "hard")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "linked").symlink_to("data")
    before = contents(tmp_path)
    steps = [lambda: protect(source), lambda: claim_file(tmp_path / output, OURS, overwrite=True)]
    with pytest.raises(InputError, match=r"is an input|is a link"), guard_files():
        for step in steps if declared_first else steps[::-1]:
            step()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("absent")])
def test_only_a_plain_file_is_replaced(tmp_path, make):
    make(tmp_path / "c")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="c is "):
        write_set(tmp_path, NEW, "ours")
    assert contents(tmp_path) == before


def test_a_link_within_the_output_folder_is_not_followed(tmp_path):
    write_set(tmp_path / "kept", OLD, "ours 1")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").symlink_to(tmp_path / "kept/old")
    with pytest.raises(InputError, match="old is a link"):
        write_set(tmp_path / "out", NEW, "ours 2")
    assert (tmp_path / "kept/old/a").read_text() == "ours 1"


@pytest.mark.parametrize("file_first", [True, False])
@pytest.mark.parametrize("file", ["a/out/c", "a/out", "a", "a/out/new", "a/out/c/below", "a/x/../out/marker"])
def test_two_outputs_do_not_share_a_path(tmp_path, file, file_first):
    steps = [lambda: claim_file(tmp_path / file, OURS, True), lambda: claim_folder(tmp_path / "a/out", KINDS, True)]
    with pytest.raises(InputError, match="Two outputs"), guard_files():
        for step in steps if file_first else steps[::-1]:
            step()
    assert contents(tmp_path) == {}


def test_an_output_belongs_to_one_running_command_by_any_path(tmp_path):
    (tmp_path / "alias").symlink_to("out")
    with guard_files():
        claim_folder(tmp_path / "out", KINDS, overwrite=False)
        claim_file(tmp_path / "file", OURS, overwrite=False)
        with pytest.raises(InputError, match="alias is in use"):
            as_another_command(write_set, tmp_path / "alias", NEW, "ours")
        with pytest.raises(InputError, match="file is in use"):
            as_another_command(claim_file, tmp_path / "file", OURS, True)
        as_another_command(write_text, tmp_path / "neighbour", "text")
    assert contents(tmp_path) == {"alias": "out", "neighbour": b"text"}


@pytest.mark.parametrize("had_output", [True, False])
def test_a_file_saved_during_the_work_is_not_replaced(tmp_path, had_output):
    if had_output:
        write_set(tmp_path, OLD, "ours 1")
    expected = contents(tmp_path) | {"c": b"ours, with my edits"}
    with pytest.raises(InputError, match="Nothing was changed"):
        write_set(tmp_path, NEW, "ours 2", lambda: (tmp_path / "c").write_bytes(expected["c"]))
    assert contents(tmp_path) == expected


@pytest.mark.parametrize("by_link", [True, False])
def test_output_that_took_the_folders_place_during_the_work_is_not_replaced(tmp_path, by_link):
    out = tmp_path / "out"
    if by_link:
        (tmp_path / "first").mkdir()
        out.symlink_to("first")

    def take_its_place():
        out.rename(tmp_path / "moved")
        as_another_command(write_set, tmp_path / "second", OLD, "ours 1")
        out.symlink_to("second") if by_link else (tmp_path / "second").rename(out)

    with pytest.raises(InputError, match="exists already"):
        write_set(out, NEW, "ours 2", take_its_place)
    assert contents(out) == {"old": None} | dict.fromkeys(OLD, b"ours 1")


def test_with_no_locks_the_later_writer_is_refused(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(InputError, match="exists already"):
        write_set(tmp_path, NEW, "ours 2", lambda: as_another_command(write_set, tmp_path, NEW, "ours 1"))
    assert contents(tmp_path) == {"new": None} | dict.fromkeys(NEW, b"ours 1")


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), KeyboardInterrupt()])
@pytest.mark.parametrize("number", range(MOVES))
def test_a_failure_at_any_move_leaves_the_earlier_set(tmp_path, monkeypatch, number, error):
    write_set(tmp_path, OLD, "ours 1")
    before = contents(tmp_path)

    def fail():
        raise error

    monkeypatch.setattr(Path, "replace", failing_at_move(number, fail))
    with pytest.raises((InputError, KeyboardInterrupt)):
        write_set(tmp_path, NEW, "ours 2")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("number", range(MOVES))
def test_after_a_kill_at_any_move_the_next_command_finds_the_earlier_set(tmp_path, number):
    write_set(tmp_path, OLD, "ours 1")
    before = contents(tmp_path)
    script = f"""
import runpy, signal, sys
sys.path.append({str(Path(__file__).parents[2])!r})
globals().update(runpy.run_path({__file__!r}))
Path.replace = failing_at_move({number}, lambda: signal.raise_signal(signal.SIGKILL))
write_set(Path({str(tmp_path)!r}), NEW, "ours 2")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert (tmp_path / "marker").exists() == (number < 2)
    with pytest.raises(InputError, match="--overwrite"):
        claim_folder(tmp_path, KINDS, overwrite=False)
    assert contents(tmp_path) == before
