"""Reads user-defined tags for a fleet's bags, from a table with a `bag` column and one column for each tag."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.tables import read_table


def read_tags(path: Path, bags: Sequence[Path]) -> dict[Path, dict[str, str]]:
    """Returns each bag's tags by name. A row identifies a bag by the end of its path.

    Rows for other bags are ignored, so one table can serve many runs.
    """
    table = read_table(path)
    rows = table.rows()
    start = next((index for index, row in enumerate(rows) if "bag" in map(str.lower, row) and len(row) > 1), None)
    if start is None:
        raise InputError(f"{path} has no header that names the bags and a tag. Begin it with, say: bag,lighting")
    header = [cell.lower() for cell in rows[start]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise table.error(start, f"two columns are called {repeated[0]!r}. Rename one.")
    by_ending = defaultdict(list)
    for bag in bags:
        for depth in range(len(bag.parts)):
            by_ending[bag.parts[depth:]].append(bag)
    tags: dict[Path, dict[str, str]] = {}
    spellings: dict[str, str] = {}  # "Dim" and "dim" are one value.
    for index, row in enumerate(rows[start + 1 :], start + 1):
        if table.lines[index].count('"') % 2:
            raise table.error(index, "a quote is not closed. Remove it, or the line break inside the value.")
        if len(row) > len(header):
            raise table.error(
                index, f"it has {len(row)} values under {len(header)} headings. Quote a value that holds a separator."
            )
        cells = {name: cell for name, cell in zip(header, row) if name and cell}
        matching_bags = by_ending.get(PurePosixPath(cells.pop("bag", "").replace("\\", "/")).parts, [])
        if len(matching_bags) > 1:
            raise table.error(index, f"this could be {matching_bags[0]} or {matching_bags[1]}. Write more of the path.")
        for bag in matching_bags:
            row_tags = {name: spellings.setdefault(cell.lower(), cell) for name, cell in cells.items()}
            if tags.setdefault(bag, row_tags) != row_tags:
                raise table.error(index, f"{bag.name} has other tags on an earlier line. Keep one of the two.")
    if missing := [bag for bag in bags if bag not in tags]:
        raise InputError(f"{path} has no row for {missing[0]}. Add one, with empty cells where a tag is not known.")
    return tags
