"""The parameters of the commands that read results: `table`, `compare` and `rank`."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from abc_lab.result_set import Results

Source = Annotated[
    Path, typer.Argument(metavar="RESULTS", help="An experiment folder or a file of results.")
]
Alpha = Annotated[float, typer.Option(help="The significance level.")]


def _flag(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, show_default=False, rich_help_panel="Reading"
    )


@dataclass(frozen=True)
class ReadingFlags:
    """But for `merged`, each is the argument of `read_results` of that name."""

    timeout: Annotated[
        str | None,
        _flag("A lower time limit, or the limit of a file that has none.", metavar="SECONDS"),
    ] = None
    answers: Annotated[
        str | None,
        _flag("A preset such as szs, none, or patterns as JSON.", metavar="PRESET"),
    ] = None
    clock: Annotated[str | None, _flag("The time that counts.", metavar="wall|cpu")] = None
    attributes: Annotated[
        Path | None, _flag("A sheet with a row per instance.", metavar="FILE")
    ] = None
    group_by: Annotated[
        str | None,
        _flag("size, folder, instance, an attribute or a regular expression.", metavar="HOW"),
    ] = None
    maximize: Annotated[
        bool | None, _flag("Whether a higher cost is better.", "--maximize/--minimize")
    ] = None
    columns: Annotated[
        str | None,
        _flag("What a sheet's columns hold, as in instance=cnf,wall_time=t.", metavar="ROLES"),
    ] = None
    merged: Annotated[
        list[Path] | None,
        _flag("Merge these results in. Repeatable.", "--with", metavar="SOURCE"),
    ] = None
    duplicates: Annotated[
        str | None,
        _flag("For a run that two sources have: first, last, repetitions or apart.", metavar="HOW"),
    ] = None

    def read(self, *sources: Path, **more: Any) -> "Results":
        """All as one, with those of --with."""
        from abc_lab.reading import read_results

        given = {name: value for name, value in (asdict(self) | more).items() if value is not None}
        paths = [*sources, *given.pop("merged", ())]
        return read_results(paths if len(paths) > 1 else paths[0], **given)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the command's parameter `reading` into the flags, but for any that it has itself."""
    own = dict(inspect.signature(command).parameters)
    del own["reading"]
    flags = {
        name: parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(ReadingFlags).parameters.items()
        if name not in own
    }

    @wraps(command)
    def with_flags(**given: Any) -> None:
        reading = ReadingFlags(**{name: given.pop(name) for name in flags})
        command(reading=reading, **given)

    parameters = own | flags
    with_flags.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    with_flags.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return with_flags
