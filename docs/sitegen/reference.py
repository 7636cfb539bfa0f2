"""The pages of docs/reference/ that are made from the code and kept in the repository."""

from docs.sitegen.api import api_index, source_link
from docs.sitegen.commands import commands_page
from docs.sitegen.job_file import job_file_page
from docs.sitegen.markdown import DOCS

REFERENCE = DOCS / "reference"
_NOTICE = "<!-- Made from the code by `python -m docs.sitegen`. Do not edit. -->\n\n"


def reference_pages() -> dict[str, str]:
    """Return each page's text, by file name."""
    pages = {
        "api.md": api_index(source_link),
        "commands.md": commands_page(),
        "job-file.md": job_file_page(),
    }
    return {name: _NOTICE + text for name, text in pages.items()}
