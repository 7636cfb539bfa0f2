"""A Sphinx extension that writes formulas as MathML, which browsers show without any script."""

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util.logging import getLogger
from sphinx.util.typing import ExtensionMetadata
from sphinx.writers.html5 import HTML5Translator

_CONVERTER = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True)


def write_formula(writer: HTML5Translator, formula: nodes.Element) -> None:
    """Add a formula to the page, or warn that it cannot be read."""
    latex, is_block = formula.astext(), isinstance(formula, nodes.math_block)
    try:
        writer.body.append(_CONVERTER.convert_with_local_state(latex, displaystyle=is_block))
    except LatexError as error:
        getLogger(__name__).warning("in the formula %s: %s", latex, error, location=formula)
    raise nodes.SkipNode


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    return {"parallel_read_safe": True}
