"""The examples of docs/cluster.md, each on the cluster that it names."""

from pathlib import Path

from abc_lab import Benchmark, Experiment
from tests.product.test_manual import examples, follow
from tests.support import ROOT, need


def test_the_examples_run(cluster, workdir, monkeypatch):
    need("picosat")
    monkeypatch.setenv("BASH_FUNC_module%%", '() { test "$1" = load; }')  # as a site exports it
    Path("1.cnf").write_text("p cnf 1 1\n1 0\n")
    namespace = {"Benchmark": Benchmark}
    steps = examples((ROOT / "docs" / "cluster.md").read_text())
    follow([step for step in steps if ("slurm" in step[1]) == (cluster == "slurm")], namespace)

    made = [Experiment.open(path.parent) for path in workdir.rglob("submissions")]
    assert len(made) == (2 if cluster == "slurm" else 1)
    assert {(each.status().backend, each.status().state) for each in made} == {
        (cluster, "finished")
    }
