"""Sphinx's settings for the manual. docs/development.md gives the command that builds it."""

import sys
from pathlib import Path

import mvdist

sys.path.append(str(Path(__file__).parents[1]))

project = "mvdist"
release = mvdist.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "docs.sitegen.docstrings",
    "docs.sitegen.formulas",
    "docs.sitegen.navigation",
]
source_suffix = {".md": "markdown"}

myst_enable_extensions = ["dollarmath"]
# As on GitHub, so that the dollars of "$5 or $10" start no formula.
myst_dmath_allow_space = False
myst_dmath_allow_digits = False
myst_heading_anchors = 4
# Only dashes: a quoted word in a docstring is a value to type.
smartquotes_action = "D"

# In a docstring, `name` links to that export if there is one, and is shown as code otherwise.
default_role = "py:obj"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"
highlight_language = "none"

html_theme = "furo"
html_title = f"mvdist {release}"
html_math_renderer = "mathml"
html_static_path = ["sitegen/static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
