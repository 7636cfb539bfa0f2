"""The README is no part of the site, whose build checks the other pages' links."""

import re

from tests.support.paths import ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_and_picture_of_the_readme_exists():
    text = (ROOT / "README.md").read_text("utf-8")
    targets = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]+)#?([\w-]*)', text)
    assert len(targets) > 10
    for path, anchor in targets:
        assert (ROOT / path).is_file(), path
        assert not anchor or anchor in anchors(ROOT / path), f"{path}#{anchor}"
