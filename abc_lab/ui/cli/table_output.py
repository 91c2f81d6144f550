"""Where, and in which format, `abc-lab table` writes."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.errors import UsageError
from abc_lab.report.tables import export
from abc_lab.report.tables.frames import frame_grid
from abc_lab.report.tables.grid import Grid
from abc_lab.report.tables.latex import draw_latex
from abc_lab.report.tables.table import TABLE_FORMATS, Table, all_notes
from abc_lab.store.files import save_text
from abc_lab.wording import one_line

_OPTIONS_OF = {
    "text": ("digits", "caption", "notes"),
    "markdown": ("digits", "caption", "bold_best", "notes"),
    "html": ("digits", "caption", "bold_best", "notes"),
    "latex": ("digits", "caption", "bold_best", "label", "style", "notes", "width", "wide"),
    "json": (),
} | dict.fromkeys(("csv", "dat", "xlsx", "parquet"), ("digits",))
_BINARY = ("xlsx", "parquet")


@dataclass(frozen=True)
class Output:
    path: Path | None
    format: str
    row_pattern: str | None
    options: dict[str, Any]

    @classmethod
    def choose(
        cls, path: Path | None, format: str | None, row_pattern: str | None, **options: Any
    ) -> "Output":
        """Settle the format, and refuse options that it would ignore."""
        options = {name: value for name, value in options.items() if value is not None}
        if format is None and options.keys() & {"style", "label"} and path is None:
            format = "latex"
        elif format is None and path is not None:
            if path.suffix.lower() not in TABLE_FORMATS:
                raise UsageError(
                    f"The name {path} tells no format. Give --format, or end it in one of "
                    f"{', '.join(TABLE_FORMATS)}."
                )
            format = TABLE_FORMATS[path.suffix.lower()]
        format = format or "text"
        if format in _BINARY and (path is None or row_pattern):
            raise UsageError(f"{format} is no text. Give --output FILE, and no --row-pattern.")
        for name in options:
            flag = f"--{name.replace('_', '-')}"
            if name == "notes":
                flag = "--full-notes" if options[name] else "--no-notes"
            if row_pattern and name != "digits":
                raise UsageError(f"{flag} does not go with --row-pattern. Give one of them.")
            if name not in _OPTIONS_OF[format]:
                formats = ", ".join(each for each, names in _OPTIONS_OF.items() if name in names)
                raise UsageError(
                    f"{flag} does nothing in the format {format}. It is for {formats}."
                )
        return cls(path, format, row_pattern, options)

    def write_table(self, table: Table) -> None:
        if self.row_pattern:
            latex = self.format == "latex"
            self._write(table.format_rows(self.row_pattern, latex=latex, **self.options))
        elif self.path:
            table.save(self.path, format=self.format, **self.options)
        else:
            self._write(getattr(table, f"to_{self.format}")(**self.options, **self._width()))
        if self.row_pattern or self.format in ("csv", "parquet"):
            _tell(all_notes(table))

    def write_frame(self, frame: pd.DataFrame, notes: list[str]) -> None:
        if self.format in ("dat", "json"):
            raise UsageError(f"The format {self.format} holds only the table. Use csv or parquet.")
        if self.format in export.DRAWN_FORMATS.values():
            options = self.options | self._width()
            grid = frame_grid(frame, options.pop("digits", None), notes)
            draw = draw_latex if self.format == "latex" else getattr(Grid, f"to_{self.format}")
            self._write(draw(grid, **options))
            return
        frame = export.rounded(frame, self.options.get("digits"))
        if self.path:
            export.save_frame(frame, self.path, format=self.format, notes=notes)
        else:
            self._write(export.frame_to_csv(frame))
        _tell(notes)

    def write_errors(self, errors: pd.DataFrame) -> None:
        """As text, a paragraph per run, since commands and stderr fit no column."""
        if self.format != "text":
            self.write_frame(errors, [])
            return
        self._write("\n".join(map(_paragraph, errors.to_dict("records"))))
        if errors.empty:
            _tell(["No run ended in an error."])

    def _width(self) -> dict[str, int]:
        on_screen = self.format == "text" and self.path is None and sys.stdout.isatty()
        return {"width": shutil.get_terminal_size().columns} if on_screen else {}

    def _write(self, text: str) -> None:
        if self.path:
            save_text(text, self.path)
        else:
            sys.stdout.write(text)


def _paragraph(run: dict[str, Any]) -> str:
    lines = [one_line(f"{run.pop('instance')} under {run.pop('configuration')}")]
    for name, fact in run.items():
        if pd.isna(fact) or fact == "":
            continue
        text = f"{fact:g}" if isinstance(fact, float) else str(fact)
        parts = [one_line(part) for part in text.expandtabs().rstrip().split("\n")]
        if len(parts) == 1:
            lines.append(f"  {name}: {parts[0]}")
        else:
            lines += [f"  {name}:", *(f"    {part}" for part in parts)]
    return "".join(f"{line}\n" for line in lines)


def _tell(notes: list[str]) -> None:
    for note in notes:
        print(one_line(note), file=sys.stderr)
