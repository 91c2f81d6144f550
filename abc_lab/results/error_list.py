"""The runs that ended in an error, as a DataFrame that shows commands and stderr whole."""

import os

import pandas as pd

from abc_lab.errors import FolderError, UsageError
from abc_lab.overview import Overview, Shown
from abc_lab.results.source import Source
from abc_lab.wording import printable

_READERS = {".xz": "xzcat", ".lzma": "xzcat", ".gz": "zcat", ".bz2": "bzcat", ".zst": "zstdcat"}
_COLUMNS = ["instance", "configuration", "repetition", "reason", "command", "stderr"]
_SHOWN = 10


class ErrorList(Shown, pd.DataFrame):  # type: ignore[misc, unused-ignore]
    def _overview(self) -> Overview:
        if self.empty:
            return Overview("No run ended in an error.")
        shown = [
            Overview(
                f"{run.instance} under {run.configuration}: {run.reason}",
                {"Command": run.command, "End of stderr": run.stderr or "(empty)"},
                verbatim=("Command", "End of stderr"),
            )
            for run in self.head(_SHOWN).itertuples()
        ]
        if (more := len(self) - _SHOWN) > 0:
            shown.append(Overview(f"And {more:,} more, in this DataFrame."))
        return Overview(parts=shown)


def list_errors(frame: pd.DataFrame, source: Source, limit: int | None) -> ErrorList:
    crashed = frame["status"] == "error"
    mute = (frame["status"] == "ok") & frame["answer"].isna() & ~frame["solved"] & ~frame["wrong"]
    rows = []
    for row, *name in frame.loc[crashed | mute, _COLUMNS[:3]].iloc[:limit].itertuples():
        command = source.command(row)
        words = _last_words(source, row)
        quote = printable(words.rpartition("\n")[2].strip()[:200])
        reason = f'gave no answer, and said "{quote}"' if quote else "gave no answer"
        reason = source.error_reason(row) if crashed[row] else reason
        suffix = os.path.splitext(name[0])[1]
        if suffix in _READERS and _READERS[suffix] not in command and not source.prepares:
            reason += f"; if it cannot read {suffix} files, set prepare='{_READERS[suffix]} INST'"
        rows.append([*name, reason, command, words])
    return ErrorList(rows, columns=_COLUMNS)


def _last_words(source: Source, row: int) -> str:
    try:
        stdout, stderr = source.read_output(row)
    except FolderError as error:
        return f"({error})"
    except UsageError:
        return ""  # imported results have no output
    if stderr.strip() or not stdout.strip():
        return _end_of(stderr)
    return f"(empty; stdout ends)\n{_end_of(stdout)}"


def _end_of(output: str) -> str:
    return "\n".join(output[-2000:].rstrip().splitlines()[-10:])
