import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.outcomes import read_outcomes


def read(folder, text):
    (folder / "picks.csv").write_text(text, encoding="utf-8")
    return read_outcomes(folder / "picks.csv")


@pytest.mark.parametrize(
    "text",
    [
        "time_s,success\n1750000000.25,1\n1750000003.000000001,0\n",
        "1750000000.25 true\n1750000003.000000001 False\n",
        "Picks on line 2\n\nPart;Outcome;Time (s)\nmug;Success;1750000000,25\n;;\nmug;FAILED;1750000003,000000001\n",
        "\ufeffstamp_ns\tok\r\n1750000000250000000\t1.0\r\n1750000003000000001\t0.0\r\n",
        "# time,success\n1750000000.25,yes\n1750000003.000000001,no\n",
        "timestamp,result\n2025-06-15T15:06:40.25Z,pass\n2025-06-15 17:06:43.000000001+02:00,fail\n",
    ],
)
def test_usual_layouts_give_the_same_events(tmp_path, text):
    events = read(tmp_path, text)
    assert events["time_ns"].tolist() == [1750000000_250000000, 1750000003_000000001]
    assert events["value"].tolist() == [True, False] and set(events["kind"]) == {"outcome"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no outcomes"),
        ("time,dropped\n1.5,1\n", "line 1: no row names a time and a success column"),
        ("# time,dropped\n1.5,1\n", "names a time and a success column"),
        ("time,success,result\n1.5,1,0\n", "line 1: several columns"),
        ("time,success\n1.5,1\n2.5,maybe\n", "line 3: 'maybe' is not an outcome"),
        ("time,success\n1.5,0.5\n", "line 2: '0.5' is not an outcome"),
        ("time,success\n1.5,1\n2.5,\n", "line 3: '' is not an outcome"),
        ("time,success\nnan,1\n", "line 2: 'nan' is not a time"),
        ("time,success\n2025-06-15 15:06:40,1\n", "a date with its zone"),
        ("time,success\n1750000000250000000,1\n", "may be in nanoseconds"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
