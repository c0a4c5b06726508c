"""A verification result as JUnit XML, for a build server."""

from xml.etree import ElementTree

from evolith.progress import escape_unprintable


def format_junit_xml(
    case_name: str, summary: str, *, failure: str | None = None, error: str | None = None
) -> bytes:
    """Return a report with the one test case `case_name`, whose output is `summary`.

    `failure` describes a mismatch, and `error` an exception that stopped the verification.
    """
    counts = {"tests": "1", "failures": str(int(failure is not None)), "errors": str(int(error is not None))}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="evolith verify")
    case = ElementTree.SubElement(
        suite, "testcase", classname="evolith.verify", name=escape_unprintable(case_name)
    )
    for tag, text in (("failure", failure), ("error", error)):
        if text is not None:
            lines = [escape_unprintable(line) for line in text.splitlines()] or [""]
            ElementTree.SubElement(case, tag, message=lines[0]).text = "\n".join(lines)
    ElementTree.SubElement(case, "system-out").text = summary
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
