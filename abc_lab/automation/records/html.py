"""A notebook as one HTML file that asks the network for nothing."""

import copy
import logging
import re
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import pass_context
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from traitlets.config import Config

_TEMPLATE = Path(__file__).with_name("templates") / "record.html.j2"
_FORMATS = ["text/html", "text/markdown", "image/svg+xml", "image/png", "image/jpeg"]
_FORMATS += ["text/latex", "text/plain"]
_FORMULA = re.compile(r"\s*(\$\$?)([^$]+)\1\s*|\s*(\\begin\{(?:equation|align).*)", re.DOTALL)
_TRANSPARENT = re.compile(r"\\(?:begin|end)\{equation\*?\}")


def to_html(notebook: Any, title: str, workdir: Path) -> str:
    """Pictures that Markdown cells name are looked for in `workdir`, and embedded."""

    @pass_context
    def markdown(context: Any, source: str) -> str:
        attachments = context.get("cell", {}).get("attachments", {})
        renderer = _Renderer(False, embed_images=True, path=str(workdir), attachments=attachments)
        return MarkdownWithMath(renderer=renderer).render(source)

    config = Config({"NbConvertBase": {"display_data_priority": _FORMATS}})
    filters = {"markdown2html": markdown, "formula": _formula_output}
    template = _TEMPLATE.read_text()
    exporter = HTMLExporter(config, raw_template=template, embed_images=True, filters=filters)
    # It would remark on each plot's missing alternative text, and cron would mail that.
    exporter.log = logging.Logger(__name__, logging.ERROR)
    resources = {"metadata": {"name": title, "path": str(workdir)}}
    return exporter.from_notebook_node(_with_latex_only_for_formulas(notebook), resources)[0]


class _Renderer(IPythonRenderer):
    """Browsers draw MathML by themselves."""

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return _mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return _mathml(f"\\begin{{{name}}}{body}\\end{{{name}}}", "block")


def _mathml(latex: str, display: str) -> str:
    from latex2mathml.converter import convert  # which reads a table of symbols

    try:
        return convert(_TRANSPARENT.sub("", latex), display=display)
    except Exception:  # Its errors have no common base.
        return f"<code>{escape(latex)}</code>"


def _formula_output(latex: str) -> str:
    match = _FORMULA.fullmatch(latex)
    return _mathml(match[2] or match[3], "block") if match else f"<pre>{escape(latex)}</pre>"


def _with_latex_only_for_formulas(notebook: Any) -> Any:
    notebook = copy.deepcopy(notebook)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        data = output.get("data", {})
        if "text/plain" in data and not _FORMULA.fullmatch(data.get("text/latex", "")):
            data.pop("text/latex", None)
    return notebook
