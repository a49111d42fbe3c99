"""Terminal tables for the symmetries of a mesh, and for category-level scores."""

from typing import Any

import yaml

from pose_eval_ros.report.terminal.printing import grid, print_findings, say, terminal


def print_symmetries(found: dict[str, Any]) -> None:
    console = terminal()
    say(console, found["mesh"], "bold")
    within = f"to within {found['tolerance_m'] * 1000:.3g} mm, at {found['diameter_m'] * 1000:.4g} mm across"
    if not found["axes"]:
        say(console, f"No symmetry {within}.")
        if found["nearest_m"]:
            miss_mm = found["nearest_m"] * 1000
            say(console, f"The nearest misses by {miss_mm:.3g} mm. To accept it, add --tolerance {1.1 * miss_mm:.3g}")
        say(console, "")
        return
    count = "Continuous symmetry" if found["continuous"] else f"{found['discrete']} symmetries, the identity included,"
    centre = ", ".join(f"{round(value * 1000, 2) + 0.0:g}" for value in found["through_m"])
    say(console, f"{count} {within}. The axes pass through ({centre}) mm.\n")
    rows = [
        [
            " ".join(f"{round(part, 4) + 0.0:7.4f}" for part in axis["axis"]),
            str(axis["order"]),
            f"{axis['hausdorff_m'] * 1000:.2f}",
        ]
        for axis in found["axes"]
    ]
    console.print(grid(["Axis", "Order", "Hausdorff, mm"], rows), "")
    say(console, "For the object's config, unless its texture tells these poses apart:\n\n    symmetry:")
    for axis in found["config"]:
        say(console, f"      - {yaml.safe_dump(axis, default_flow_style=True, sort_keys=False, width=999).strip()}")
    say(console, "")


def print_categories(summary: dict[str, Any]) -> None:
    console = terminal()
    rows = {**summary["categories"], "Mean": summary | {"targets": summary["counts"]["targets"]}}
    scores = [name for name in next(iter(rows.values())) if name != "targets"]
    headings = [
        name.replace("iou", "IoU").replace("deg", "°").replace("cm", " cm").replace("_", "\n") for name in scores
    ]
    cells = [[name, f"{row['targets']:,}", *(f"{row[score]:.3f}" for score in scores)] for name, row in rows.items()]
    say(console, f"{summary['label']}\n")
    console.print(grid(["Category", "Targets", *headings], cells), "")
    say(console, f"{summary['counts']['submitted']:,} estimates, of which {summary['counts']['invalid']:,} invalid.")
    print_findings(summary["findings"], console)
