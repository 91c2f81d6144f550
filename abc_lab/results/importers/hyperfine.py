"""hyperfine's exports: JSON with each run of a command, and CSV with their mean."""

from dataclasses import replace
from typing import Any

import pandas as pd

from abc_lab.definition.files import StrPath, plain_name
from abc_lab.definition.sheets import Sheet
from abc_lab.errors import FormatError, unknown_name
from abc_lab.limits import OK_EXIT_CODES
from abc_lab.results.importers.abc import distinct
from abc_lab.results.importers.columns import Columns
from abc_lab.results.importers.imported import TIMED_OUT, Imported, time_limit
from abc_lab.results.importers.layouts import without_summary_rows

_CSV_COLUMNS = {"command", "mean", "stddev", "median", "user", "system", "min", "max"}
_PARAMETER = "parameter_"
_STATUSES = {**dict.fromkeys(OK_EXIT_CODES, "ok"), TIMED_OUT: "timeout"}


def is_json_export(content: dict[str, Any]) -> bool:
    first = (content["results"] or [0])[0] if isinstance(content.get("results"), list) else None
    return isinstance(first, dict) and {"command", "times"} <= first.keys()


def read_json(path: StrPath, content: Any, timeout: float | None, columns: Columns) -> Imported:
    columns.allow(["instance"], "hyperfine's JSON")
    try:
        results = content["results"]
        commands = [(str(each["command"]), dict(each.get("parameters", {}))) for each in results]
        rows = [
            (at, number, _STATUSES.get(code, "error"), float(seconds), code)
            for at, each in enumerate(results)
            for number, (seconds, code) in enumerate(
                zip(each["times"], each.get("exit_codes", [0] * len(each["times"])), strict=True), 1
            )
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(
            f"{path} is not as hyperfine's --export-json writes it ({error!r}). Export it again."
        ) from None
    runs = pd.DataFrame(rows, columns=["at", "repetition", "status", "wall_time", "exit_code"])
    names = _names(path, commands, columns)
    return _imported(path, names.join(runs.set_index("at")), timeout, "each run of a command")


def read_csv(sheet: Sheet, timeout: float | None, columns: Columns) -> Imported | None:
    """None if the sheet is not hyperfine's, or if the user reads it in a way of their own."""
    sheet = replace(sheet, frame=sheet.frame.rename(columns=str.lower))
    if columns.given.keys() - {"instance"} or not {*sheet.frame} >= _CSV_COLUMNS:
        return None
    sheet = without_summary_rows(sheet, "command", [])
    rows = sheet.frame.filter(regex=f"^{_PARAMETER}").rename(columns=_bare).to_dict("index")
    commands = [(name, rows.get(line, {})) for line, name in sheet.names("command").items()]
    runs = _names(sheet.path, commands, columns).set_axis(sheet.frame.index)
    runs = runs.assign(repetition=1, status="ok", averaged=True, wall_time=sheet.numbers("mean"))
    runs["cpu_time"] = sheet.numbers("user") + sheet.numbers("system")
    what = "the mean of each command. Its JSON has the single runs, and shows those that failed"
    return _imported(sheet.path, runs, timeout, what)


def _bare(name: str) -> str:
    return name.lower().removeprefix(_PARAMETER)


def _names(path: StrPath, commands: list[tuple[str, Any]], columns: Columns) -> pd.DataFrame:
    """The instance and the configuration of each command. A parameter can be the instance."""
    wanted = _bare("".join(columns.roles.get("instance", [])))
    known = {_bare(name): name for _, parameters in commands for name in parameters}
    if wanted and wanted not in known:
        raise FormatError(f"{path}: {unknown_name('parameter', wanted, known.values())}")
    values = [str(parameters.get(known.get(wanted), "")) for _, parameters in commands]
    names = pd.DataFrame({"instance": values, "configuration": [text for text, _ in commands]})
    # A command without the parameter, such as that of --reference, ran on none of its values.
    plain = names["instance"] == ""
    names.loc[plain, "configuration"] = distinct(names["configuration"][plain].tolist())
    if len(by_value := names[~plain].groupby("instance")["configuration"]):
        if by_value.size().nunique() > 1:
            raise FormatError(f"{path} lacks a command for a value of {wanted}. Export it again.")
        # The value may be in a command by chance too, so the longest one names all.
        model = max(names["instance"], key=len)
        general = by_value.get_group(model).str.replace(model, f"{{{known[wanted]}}}").tolist()
        names.loc[~plain, "configuration"] = by_value.cumcount().map(distinct(general).__getitem__)
    return names.replace({"instance": {"": "all"}})


def _imported(path: StrPath, runs: pd.DataFrame, timeout: float | None, what: str) -> Imported:
    if not runs["wall_time"].between(0, 1e18).all():
        raise FormatError(f"{path} lacks the time of some command. Export it again.")
    notes: list[str] = []
    limit = time_limit(path, runs, "wall_time", timeout, notes)
    reading = f"Read as hyperfine's export, with {what}."
    name = plain_name(path).stem
    return Imported(runs.reset_index(drop=True), limit, name, notes=notes, reading=reading)
