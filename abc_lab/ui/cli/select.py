"""`abc-lab select`: draw a stratified sample of instances."""

from pathlib import Path

import typer

from abc_lab.ui.cli.options import command


@command
def select(
    file: str,
    *,
    seed: int | None = None,
    size: int = 100,
    shares: str = "85,10,5",
    family_cap: int = 200,
    easy_threshold: float = 2,
    keep_unknown: bool = False,
    scan: bool = False,
    overrides: Path | None = None,
    pilot: Path | None = None,
    paths: bool = False,
    report: bool = False,
    save: Path | None = None,
) -> None:
    """Choose a fair, reproducible set of instances, as SMT-COMP does.

    Ids go to stdout, statistics to stderr.

    Args:
        file: Metadata: SMT-COMP's listing or a CSV, compressed or not.
        seed: From 0 to 2^30 - 1. Without it, one is picked and printed.
        size: Instances per division, besides the checks.
        shares: Percentages of industrial, crafted and random instances.
        family_cap: The most instances of a family in the draw; 0 for no cap.
        easy_threshold: The highest difficulty that is easy.
        keep_unknown: Draw instances of unknown status too.
        scan: FILE is a quoted glob: read the instances' own headers.
        overrides: A table that corrects the metadata.
        pilot: An experiment that gives statuses and difficulties.
        paths: Print paths instead of ids.
        report: Add each division's cells and slack to the statistics.
        save: A folder for metadata.csv, selected.csv and selection.tex.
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
