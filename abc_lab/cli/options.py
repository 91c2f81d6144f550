"""The parameters that `compare` and `rank` have in common."""

from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[
    Path, typer.Argument(metavar="RESULTS", help="An experiment folder or a file of results.")
]
Alpha = Annotated[float, typer.Option(help="The significance level.")]
Timeout = Annotated[
    str | None, typer.Option(help="The time limit, for a file that does not state it.")
]
