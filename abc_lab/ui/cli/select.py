"""`abc-lab select`: draw a stratified sample of instances."""

from pathlib import Path
from typing import Annotated

import typer


def select(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="Metadata: SMT-COMP's listing or a CSV, compressed or not."
        ),
    ],
    seed: Annotated[
        int | None, typer.Option(help="From 0 to 2^30 - 1. Without it, one is picked and printed.")
    ] = None,
    size: Annotated[int, typer.Option(help="Instances per division, besides the checks.")] = 100,
    shares: Annotated[
        str, typer.Option(help="Percentages of industrial, crafted and random instances.")
    ] = "85,10,5",
    family_cap: Annotated[
        int, typer.Option(help="The most instances of a family in the draw; 0 for no cap.")
    ] = 200,
    easy_threshold: Annotated[float, typer.Option(help="The highest difficulty that is easy.")] = 2,
    keep_unknown: Annotated[
        bool, typer.Option("--keep-unknown", help="Draw instances of unknown status too.")
    ] = False,
    scan: Annotated[
        bool, typer.Option("--scan", help="FILE is a quoted glob: read the instances' own headers.")
    ] = False,
    overrides: Annotated[
        Path | None, typer.Option(help="A table that corrects the metadata.")
    ] = None,
    pilot: Annotated[
        Path | None, typer.Option(help="An experiment that gives statuses and difficulties.")
    ] = None,
    paths: Annotated[bool, typer.Option("--paths", help="Print paths instead of ids.")] = False,
    report: Annotated[
        bool,
        typer.Option("--report", help="Add each division's cells and slack to the statistics."),
    ] = False,
    save: Annotated[
        Path | None,
        typer.Option(help="A folder for metadata.csv, selected.csv and selection.tex."),
    ] = None,
) -> None:
    """Choose a fair, reproducible set of instances, as SMT-COMP does.

    Ids go to stdout, statistics to stderr.
    """
    from abc_lab.selection import refine_metadata, scan_instances, select_instances

    metadata = scan_instances(file) if scan else file
    if overrides or pilot:
        from abc_lab import read_results

        results = read_results(pilot) if pilot else None
        metadata = refine_metadata(metadata, overrides=overrides, pilot=results)
    selection = select_instances(
        metadata,
        seed=seed,
        size=size,
        shares=shares,
        family_cap=family_cap or None,
        easy_threshold=easy_threshold,
        keep_unknown=keep_unknown,
    )
    if save:
        selection.save(save)
    frame = selection.frame
    names = frame["path"].fillna(frame["id"]) if paths else frame["id"]
    typer.echo("".join(f"{name}\n" for name in names), nl=False)
    typer.echo(selection.to_text().rstrip(), err=True)
    for division in selection.summary.index if report else ():
        typer.echo("\n" + selection.to_text(division=division).rstrip(), err=True)
    if seed is None:
        typer.echo(f"To repeat this selection, add: --seed {selection.seed}", err=True)
