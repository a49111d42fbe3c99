"""A gate's checks as JUnit XML, which CI services show as tests."""

from collections.abc import Sequence
from xml.etree import ElementTree

from pose_eval_ros.analysis.gate import Check
from pose_eval_ros.report.wording import printable


def junit_text(checks: Sequence[Check]) -> str:
    totals = {"tests": str(len(checks)), "failures": str(sum(not check.passed for check in checks)), "errors": "0"}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="pose-eval")
    for check in checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(check.subject), name=printable(check.requirement)
        )
        if not check.passed:
            ElementTree.SubElement(case, "failure", message=printable(check.detail))
        ElementTree.SubElement(case, "system-out").text = printable(check.detail)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
