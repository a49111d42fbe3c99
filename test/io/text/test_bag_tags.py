from pathlib import Path

import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.bag_tags import read_tags

BAGS = [Path("/data/monday/run"), Path("/data/tuesday/run"), Path("/data/glass.mcap")]
CLEAN = "bag,lighting,material\nmonday/run,dim,steel\ntuesday/run,bright,\nglass.mcap,dim,glass\nother,dim,wood\n"


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "tags.csv").write_bytes(content.encode(encoding))
    return read_tags(tmp_path / "tags.csv", BAGS)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t").replace("bag", "Bag").replace("/", "\\"), "utf-8"),
        ("Our runs\n\n" + CLEAN.replace("/run,", "/run/, ").replace("mcap,dim", "mcap,Dim") + ",,\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content, encoding):
    expected = [
        {"lighting": "dim", "material": "steel"},
        {"lighting": "bright"},
        {"lighting": "dim", "material": "glass"},
    ]
    assert read(tmp_path, content, encoding) == dict(zip(BAGS, expected))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("bag,", "name,"), "no header"),
        (CLEAN.replace("monday/", ""), "line 2: this could be"),
        (CLEAN.replace("glass.mcap", "glas.mcap"), r"no row for /data/glass\.mcap"),
        (CLEAN.replace("steel", '"brushed\nsteel"'), "line 2: a quote"),
        (CLEAN + "glass.mcap,bright\n", "earlier line"),
        (CLEAN.replace("material", "Lighting"), "two columns"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)
