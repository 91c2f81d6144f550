"""Programs and notebooks keep working: surface.txt may gain lines, but never lose one."""

from pathlib import Path

import pytest

from tests.promises.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_public_is_gone_or_changed():
    assert sorted(PINNED - set(surface())) == []


def test_all_that_is_public_is_pinned():
    assert sorted(set(surface()) - PINNED) == []


@pytest.mark.parametrize("template", ["benchmark", "compare", "nightly", "select"])
def test_a_template_that_submits_has_every_argument_as_a_parameter(template):
    calls = [line for line in PINNED if line.startswith(("Benchmark(", "Benchmark.submit("))]
    arguments = {line.partition("(")[2].split(": ", 1)[-1].partition("=")[0] for line in calls}
    wanted = {name.rstrip(")") for name in arguments} | {"notify"}
    if template == "select":
        wanted.remove("group_by")  # a selection brings its own groups
    assert {name for name in wanted if f"{template}.ipynb -p {name}" not in PINNED} == set()
