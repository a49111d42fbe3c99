"""The page for tracking results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.statistics.sweep import Sweep, seconds_in_hand
from pose_eval_ros.analysis.statistics.tracking_trials import tracking_trials
from pose_eval_ros.analysis.statistics.trials import Trials
from pose_eval_ros.report import track_text as text
from pose_eval_ros.report import wording
from pose_eval_ros.report.html import evidence_blocks as shared
from pose_eval_ros.report.html import track_blocks
from pose_eval_ros.report.html.blocks import Block, Chart, Gallery, Grid, Note, Page, Section
from pose_eval_ros.report.html.time_chart import BUCKETS_A_BAR, Axis, time_chart
from pose_eval_ros.report.html.tracking_verdict import basis, opening, verdict
from pose_eval_ros.report.moments import MOST_TRACKS, Moment, worst_moments
from pose_eval_ros.tables import Columns, Table

MOST_BUCKETS = 1500
BUCKETS_IN_ALL = 12_000  # Over all tracks, which keeps any report under 10 MB.
MOST_BAGS = 200
LEADS = {
    "Timeline": "What the robot had in hand. Dashed lines are the limits. Drag to zoom; double-click to go back.",
    "Episodes": "Spans of failing time, each with the first cause that fits it.",
    "Worst moments": "In a picture, the truth is dashed and the estimate is solid.",
    "Tolerance": "Move the limits to see how the verdict would change.",
    "Errors": "",
    "Consistency": "",
    "Attempts": "For a robot that looks and then acts: the pose in hand when it mattered, and what came of it.",
    "Loss": (
        "Where the score went. Missed: no valid pose. Wrongly ranked: a wrong pose scored above a right one. "
        "Extra: a pose with no object left for it."
    ),
    "Curves": shared.CURVES_LEAD,
    "Confidence": shared.RISK_LEAD,
    "Slices": f"{shared.SLICES_LEAD} They count estimates, so they cannot see silence.",
}


@dataclass(frozen=True)
class Subject:
    """One track, with its own rows of each table."""

    track: dict[str, Any]
    trials: Trials
    records: Columns
    timeline: Table
    episodes: Table


def tracking_page(results: Results, pictures: Mapping[str, str]) -> Page:
    """`pictures` has a JPEG in base64 for some of the worst moments, by the number of the record."""
    summary, subjects = results.summary, _subjects(results)
    along, moments = Axis(results.timeline), worst_moments(results)
    buckets = min(MOST_BUCKETS, BUCKETS_IN_ALL // max(len(subjects), 1))
    run_names = {run["run"]: run["name"] for run in results.protocol["runs"]}
    blocks: list[dict[str, list[Block]]] = []
    for subject in subjects:
        track, parts = subject.track, [subject.trials]
        own_moments = moments.get((track["estimator"], track["object"]), [])
        blocks.append(
            {
                "Timeline": [_timeline(subject, along, buckets)],
                "Episodes": track_blocks.episodes(track, subject.episodes, along, run_names),
                "Worst moments": _gallery(results.records, own_moments, pictures, along),
                "Tolerance": _slider(subject),
                "Errors": track_blocks.errors(track),
                "Consistency": track_blocks.consistency(track),
                "Attempts": track_blocks.attempts(track, along),
                "Loss": shared.loss_bars(track.get("loss", {}), "estimates"),
                "Curves": shared.recall_charts({"": parts}, track["tolerance"], track.get("auc", {})),
                "Confidence": shared.risk_charts(parts, track.get("risk_coverage", {})),
                "Slices": shared.slice_tables(track.get("slices", {}), track["success_rate"], "Success"),
            }
        )
    sections = [
        Section(name, lead, by_subject=[own[name] for own in blocks], packed=name == "Slices")
        for name, lead in LEADS.items()
    ]
    first = opening(summary)
    if len(subjects) < len(summary["tracks"]):
        first.append(Note(f"The sections below show the {len(subjects)} worst tracks. summary.json has them all."))
    titles = [text.name(subject.track) for subject in subjects]
    return Page(
        "Pose tracking evaluation", verdict(summary), basis(results), first, [_bags(summary), *sections], titles
    )


def _subjects(results: Results) -> list[Subject]:
    """The worst first, since that is where the reader should look."""
    trials = {(each.estimator, each.object): each for each in tracking_trials(results)}
    records = dict(tables.groups(results.records, "estimator", "object"))
    spans, episodes = (dict(tables.groups(it, "estimator", "object")) for it in (results.timeline, results.episodes))
    subjects = []
    for track in text.worst_first(results.summary["tracks"])[:MOST_TRACKS]:
        key = track["estimator"], track["object"]
        subjects.append(Subject(track, trials[key], records.get(key, {}), spans.get(key, {}), episodes.get(key, {})))
    return subjects


def _timeline(subject: Subject, along: Axis, buckets: int) -> Chart:
    limits = {key.removeprefix("max_"): limit for key, limit in subject.track["tolerance"].items()}
    chart = time_chart(along, subject.records, subject.timeline, subject.episodes, limits, buckets)
    notes = []
    if tables.length(subject.timeline) > buckets // BUCKETS_A_BAR:
        notes.append("The states change too often to draw, so the strip shows their shares. Any failure is visible.")
    if (count := tables.length(subject.records)) > 2 * buckets:
        notes.append(f"Of {count:,} estimates, the highest and lowest in each of {buckets:,} spans are drawn.")
    return Chart(chart, caption=" ".join(notes))


def _slider(subject: Subject) -> list[Block]:
    track, records, samples = subject.track, subject.records, subject.trials.samples
    sweep = Sweep({name: limit for name, limit in track["tolerance"].items() if name in samples})
    if not (tables.length(samples) and track["time_in_tolerance"] is not None):
        return []
    on_time = ~(tables.column(records, "latency_s") > track["tolerance"].get("max_latency_s", np.inf))
    scored_share = np.mean([not unit.failed for unit in subject.trials.units])
    time_s = sweep.passing(records, seconds_in_hand(records, subject.timeline) * on_time)
    estimates = sweep.passing(samples, np.ones(tables.length(samples)))
    grids = {
        "Time in tolerance": time_s / track["time_s"]["judged"],
        "Success rate": estimates / tables.length(samples),
    }
    return shared.tolerance_slider(sweep.limits, {name: grid * scored_share for name, grid in grids.items()})


def _gallery(records: Columns, moments: list[Moment], pictures: Mapping[str, str], along: Axis) -> list[Block]:
    if not moments:
        return []
    shown = tables.take(records, np.array([moment.row for moment in moments]))
    measured = {name: tables.column(shown, name) for name in ("translation_m", "rotation_deg", "latency_s")}
    cards = []
    for index, (moment, time_s) in enumerate(zip(moments, along.seconds(shown, "held_ns"))):
        shift, turn, latency = (wording.quantity(values[index], name) for name, values in measured.items())
        error = "Its error is unknown" if wording.NOTHING in (shift, turn) else f"Off by {shift} and {turn}"
        heading, remark = "The largest error", f"{error} at {time_s:.2f} s."
        if episode := moment.episode:
            heading = f"{track_blocks.episode_name(episode)} for {wording.seconds(episode['duration_s'])}"
            if episode["kind"] == "lost":
                remark = f"The last pose before it. {remark}"
            elif episode["kind"] == "late":
                remark += f" It came {latency} after its stamp."
        cards.append((pictures.get(str(moment.row)), heading, remark))
    drawn = any(picture for picture, _, _ in cards)
    return [Gallery(cards, caption="" if drawn else "Pictures need a camera, and its colour images or a mesh.")]


def _bags(summary: dict[str, Any]) -> Section:
    bags = summary.get("bags", [])
    blocks: list[Block] = []
    if failed := [[bag["name"], bag["error"]] for bag in bags if bag["status"] == "failed"]:
        blocks.append(Grid(["Could not be scored", "Why"], failed[:MOST_BAGS], 2))
    if bags:
        caption = f"The {MOST_BAGS} worst of {len(bags):,}." if len(bags) > MOST_BAGS else ""
        blocks.append(Grid(text.BAG_HEADINGS, text.bag_rows(bags)[:MOST_BAGS], 2, caption=caption))
    return Section("Bags", "The worst first. Each has its own results under bags/.", blocks)
