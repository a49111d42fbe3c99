"""An estimator whose topic has no messages is scored as lost, as long as another one spoke."""

from collections.abc import Collection
from difflib import get_close_matches

from pose_eval_ros.errors import Finding
from pose_eval_ros.inputs.input_decoder import InputDecoder


def silence_findings(input_decoder: InputDecoder, known_topics: Collection[str] = ()) -> list[Finding]:
    """A finding for each such estimator. `known_topics` are searched for the name that was meant."""
    router, counts = input_decoder.router, input_decoder.counts()
    unused = [name for name in known_topics if name not in counts]
    findings = []
    for topic in router.estimate_topics() if router.has_estimates else ():
        if not counts[topic].messages:
            guess = "".join(f"Did you mean {close}? " for close in get_close_matches(topic, unused, 1))
            fix = f"{guess}Check the topic's name, and that the estimator ran."
            findings += [
                Finding("estimator_silent", f"{name} sent nothing on {topic}, so it counts as lost.", fix)
                for name in router.estimators(topic)
            ]
    return findings
