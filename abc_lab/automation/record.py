"""The record: an executed notebook and its HTML page, kept in the experiment folder.

The page begins with the question and the outcome, goes on with the cells, and ends with the
provenance. It asks the network for nothing.
"""

import copy
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from jinja2 import pass_context
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import v4
from traitlets.config import Config

from abc_lab.automation import origin as origins
from abc_lab.automation.origin import Inputs, Origin, code_cells, errors_in, frame_of, is_mark
from abc_lab.automation.outcome import EXIT_CODES, FAILED, Outcome, Section, with_sections
from abc_lab.automation.summary import Failure, is_in
from abc_lab.errors import FolderError
from abc_lab.overview import html_of
from abc_lab.runner.redaction import map_texts, redact
from abc_lab.store.archive import names_in, without_addresses
from abc_lab.store.files import claim_file, replace_file
from abc_lab.store.folder import Folder
from abc_lab.wording import html_escape, printable

_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
_WITHOUT_WIDGET = "(An interactive view, which needs a running notebook.)"
_LONGEST_VALUE = 2000
_TEMPLATE = Path(__file__).with_name("templates") / "record.html.j2"
_FORMATS = ["text/html", "text/markdown", "image/svg+xml", "image/png", "image/jpeg"]
_FORMATS += ["text/latex", "text/plain"]
_FORMULA = re.compile(r"\s*(\$\$?)([^$]+)\1\s*|\s*(\\begin\{(?:equation|align).*)", re.DOTALL)
_TRANSPARENT = re.compile(r"\\(?:begin|end)\{equation\*?\}")


class Record(NamedTuple):
    notebook: Path
    html: Path
    failed: bool


def save_record(
    notebook: Any,
    folder: Path,
    workdir: Path | None = None,
    *,
    failure: Failure | None = None,
    held: Sequence[str] = (),
) -> Record:
    """Keep an executed notebook under records/, without its secrets and mail addresses.

    `workdir` is where its kernel ran. `held` are warnings that no cell shows.
    """
    place, now, inputs = Folder.at(folder), datetime.now(UTC), origins.read_inputs(notebook)
    workdir = Path(workdir or inputs.workdir or ".").absolute()
    origins.learn_secrets(notebook, workdir)
    read = {each: at for each in inputs.uses if (at := each.find(inputs.places_of(each, workdir)))}
    names = names_in(place, *map(Folder, read.values()))

    def clean(text: str) -> str:
        return without_addresses(redact(text), names)

    # The latest, and if the folder holds several, the one that was at this path.
    own = [use for use in inputs.uses[::-1] if use.find([place.root])]
    use = max(own, key=lambda use: use.folder == str(place.root), default=None)
    found = dict(inputs.alarms.get(use.folder, {})) if use else {}
    if failures := list(_failures(notebook, failure)):
        found[FAILED] = failures
    origin = Origin(
        use.folder if use else str(place.root),
        inputs.workdir or str(workdir),
        use.experiment if use else None,
        use.submission if use else None,
        inputs.uses,
        origins.keep_files(notebook, inputs, workdir, place, clean),
        list(_caveats(notebook, inputs)),
    )
    facts = {"Recorded": f"{now:%Y-%m-%d %H:%M:%S} UTC", "Overridden": _overridden(notebook)}
    try:
        experiment, others = use and use.at(place.root), [u.at(at) for u, at in read.items()]
        question, head, provenance = frame_of(experiment, others, found, origin.caveats, facts)
    except FolderError as damage:  # which may be why the notebook failed
        question, head, provenance = frame_of(
            None, [], found, [*origin.caveats, str(damage)], facts
        )
    if new := [text for text in held if not is_in(text, repr(head))]:
        head = with_sections(head, Section.saying("Warnings", "\n".join(new), "warnings"))
    origin = replace(origin, found={w: why for w, why in head.found.items() if EXIT_CODES[w]})

    notebook = _without_what_is_dead(notebook)
    # One cell holds the call and the provenance, so that deleting it leaves nothing stale.
    notebook.cells.insert(0, _cell(origin.first_cell(), question, head, provenance))
    notebook = nbformat.from_dict(map_texts(notebook, clean))
    path = _claim(place, now, bool(failures), (nbformat.writes(notebook) + "\n").encode())
    page = _to_html(_as_page(notebook, head), head.headline, workdir)
    replace_file(path.with_suffix(".html"), [page.encode()])
    with suppress(OSError):  # else JupyterLab's autosave would change what was recorded
        path.chmod(path.stat().st_mode & ~0o222)
    return Record(path, path.with_suffix(".html"), bool(failures))


def _without_what_is_dead(notebook: Any) -> Any:
    """A copy without marks, and without widgets, whose models end with their kernel."""
    notebook = v4.upgrade(copy.deepcopy(notebook))
    notebook.metadata.pop("widgets", None)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if not is_mark(output)]
        for output in cell.outputs:
            data = output.get("data", {})
            if data.pop(_WIDGET_TYPE, None) and data.keys() <= {"text/plain"}:
                data["text/plain"] = _WITHOUT_WIDGET
    return notebook


def _failures(notebook: Any, failure: Failure | None) -> Iterator[str]:
    errors, cells = errors_in(notebook), code_cells(notebook)
    for count, error in errors[:3]:
        message = printable(f"{error.ename}: {error.evalue}".removesuffix(": "))
        if len(message) > 10_000:  # The end of a build's log has the compiler's error.
            message = f"{message[:1000]}\n...\n{message[-9000:]}"
        yield f"This notebook failed in cell [{count or ' '}]. {message}"
    if failure and not errors:
        yield printable(failure.message)
    if left := sum(cell.execution_count is None for cell in cells):
        yield f"{left} of its {len(cells)} code cells did not run."


def _caveats(notebook: Any, inputs: Inputs) -> Iterator[str]:
    counts = [cell.execution_count for cell in code_cells(notebook) if cell.execution_count]
    early = next((low for high, low in pairwise(counts) if low < high), None)
    if inputs.is_mixed:
        yield (
            "Someone else submitted to one of its experiments while it ran, so running its cells "
            "again will not give all of these numbers."
        )
    elif early and any(use.submission > 1 for use in inputs.uses):
        yield f"Cell [{early}] ran before a cell above it, so it may show earlier runs."
    for folder in inputs.midway:
        yield (
            f"It read {folder} while runs were under way. Running its cells again also counts "
            "those that ended later, and so gives other numbers."
        )


def _overridden(notebook: Any) -> str:
    values = notebook.metadata.get("papermill", {}).get("parameters") or {}
    lines = (redact(f"{name} = {value!r}") for name, value in values.items())
    return "\n".join(
        line[:_LONGEST_VALUE] + " ..." * (len(line) > _LONGEST_VALUE) for line in lines
    )


def _cell(source: str, *shown: object) -> Any:
    bundles = ({"text/html": html_of(each), "text/plain": repr(each)} for each in shown)
    outputs = [v4.new_output("display_data", bundle) for bundle in bundles]
    return v4.new_code_cell(source, metadata={"tags": [origins.TAG]}, outputs=outputs)


def _claim(folder: Folder, time: datetime, failed: bool, content: bytes) -> Path:
    """The names sort by time, and no record replaces another."""
    records = folder.inside("records")
    while True:
        stamp = f"{time:%Y-%m-%dT%H%M%SZ}"
        path = records / f"{stamp}{'-failed' if failed else ''}.ipynb"
        if not any(records.glob(f"{stamp}*")) and claim_file(path, [content]):
            return path
        time += timedelta(seconds=1)


def _as_page(notebook: Any, head: Outcome) -> Any:
    """The provenance moves to the end, and the cells repeat no caveat of the head."""
    first, *cells = (notebook := copy.deepcopy(notebook)).cells
    notebook.cells.append(last := _cell(""))
    last.outputs.append(first.outputs.pop())
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        data = output.get("data", {})
        if "text/plain" in data and not _FORMULA.fullmatch(data.get("text/latex", "")):
            data.pop("text/latex", None)
        for caveat in head.caveats:
            if output.get("name") == "stderr":
                output.text = re.sub(rf".*{re.escape(caveat)}\n", "", output.text)
            elif "text/html" in data:
                data["text/html"] = data["text/html"].replace(html_escape(caveat), "")
    return notebook


def _to_html(notebook: Any, title: str, workdir: Path) -> str:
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
    return exporter.from_notebook_node(notebook, resources)[0]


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
