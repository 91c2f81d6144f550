"""hyperfine's exports: JSON with each run of a command, and CSV with their mean."""

import json
from typing import Any

import pandas as pd

from abc_lab.definition.files import StrPath, plain_name
from abc_lab.definition.sheets import SheetFile
from abc_lab.definition.words import OK_EXIT_CODES
from abc_lab.errors import FormatError, unknown_name
from abc_lab.results.importers.abc import distinct
from abc_lab.results.importers.columns import Columns
from abc_lab.results.importers.imported import Imported, longest_if_all_solved, settle_limit
from abc_lab.results.sheets.solver_sheet import without_summary_rows

_CSV_COLUMNS = ("command", "mean", "stddev", "median", "user", "system", "min", "max")
_PARAMETER = "parameter_"
_ONLY_INSTANCE = "all"
# timeout(1) exits with 124.
_STATUSES: dict[int | None, str] = {**dict.fromkeys(OK_EXIT_CODES, "ok"), 124: "timeout"}


def read_json(path: StrPath, text: str, timeout: float | None, columns: Columns) -> Imported:
    columns.allow(["instance"], "hyperfine's JSON")
    try:
        results = json.loads(text)["results"]
        names = _names(
            path, [(str(r["command"]), r.get("parameters", {})) for r in results], columns
        )
        rows = [
            (*name, number, _STATUSES.get(code, "error"), float(seconds), code)
            for name, result in zip(names, results, strict=True)
            for number, (seconds, code) in enumerate(_timed_runs(result), start=1)
        ]
    except FormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(
            f"{path} has a list of results, but not as hyperfine's --export-json writes it "
            f"({type(error).__name__}: {error}). Export it again."
        ) from None
    fields = ["instance", "configuration", "repetition", "status", "wall_time", "exit_code"]
    return _imported(path, pd.DataFrame(rows, columns=fields), timeout, "each run of a command", [])


def _timed_runs(result: dict[str, Any]) -> list[tuple[float, int | None]]:
    times = result["times"]
    return list(zip(times, result.get("exit_codes", [0] * len(times)), strict=True))


def read_csv(file: SheetFile, timeout: float | None, columns: Columns) -> Imported | None:
    """None if the sheet is not hyperfine's, or if the user reads it in a way of their own."""
    sheet = None if columns.given.keys() - {"instance"} else file.find(_CSV_COLUMNS)
    if sheet is None:
        return None
    notes: list[str] = []
    sheet = without_summary_rows(sheet, "command", notes)
    titles = [title for title in sheet.frame if title.startswith(_PARAMETER)]
    parameters = [
        {title.removeprefix(_PARAMETER): row[title] for title in titles}
        for _, row in sheet.frame.iterrows()
    ]
    names = _names(file.path, list(zip(sheet.names("command"), parameters, strict=True)), columns)
    runs = pd.DataFrame(names, sheet.frame.index, ["instance", "configuration"]).assign(
        repetition=1,
        status="ok",
        wall_time=sheet.numbers("mean"),
        cpu_time=sheet.numbers("user") + sheet.numbers("system"),
        averaged=True,
    )
    what = "the mean of each command. Its JSON has the single runs, and shows those that failed"
    return _imported(file.path, runs.reset_index(drop=True), timeout, what, notes)


def _names(
    path: StrPath, commands: list[tuple[str, dict[str, str]]], columns: Columns
) -> list[tuple[str, str]]:
    """The instance and the configuration of each command. A parameter can be the instance."""
    wanted = "".join(columns.roles.get("instance", [])).removeprefix(_PARAMETER)
    if not wanted:
        return [(_ONLY_INSTANCE, name) for name in distinct([command for command, _ in commands])]
    by_instance: dict[str, list[str]] = {}
    for command, parameters in commands:
        if wanted not in parameters:
            raise FormatError(f"{path}: {unknown_name('parameter', wanted, parameters)}")
        by_instance.setdefault(parameters[wanted], []).append(command)
    # The value may be in a command by chance too, so the longest one names all.
    model = max(by_instance, key=len)
    general = distinct([command.replace(model, f"{{{wanted}}}") for command in by_instance[model]])
    if any(len(each) != len(general) for each in by_instance.values()):
        raise FormatError(f"{path} lacks a command for some value of {wanted}. Export it again.")
    left = {instance: iter(general) for instance in by_instance}
    return [(each[wanted], next(left[each[wanted]])) for _, each in commands]


def _imported(
    path: StrPath, runs: pd.DataFrame, timeout: float | None, what: str, notes: list[str]
) -> Imported:
    if runs.empty or not runs["wall_time"].between(0, 1e18).all():
        raise FormatError(f"{path} lacks the time of some command. Export it again.")
    longest = longest_if_all_solved(runs, "wall_time")
    limit = settle_limit(
        path, pd.Series(dtype=float), timeout, notes, longest_if_all_solved=longest
    )
    reading = f"Read as hyperfine's export, with {what}."
    return Imported(runs, limit, plain_name(path).stem, notes=notes, reading=reading)
