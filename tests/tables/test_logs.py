"""Values from the logs of a real experiment are parsed once."""

import pytest

from abc_lab import Benchmark, read_results
from abc_lab.store import parsing
from abc_lab.store.parsing import Output

PATTERNS = [r"^n (?P<n>\d+)", r"^twice (?P<twice>\d+)"]


def measure(instances):
    command = "echo n INST; echo twice $((2 * INST)); echo 'Models : 3'"
    benchmark = Benchmark(instances, {"a": ""}, combine=command + " CONF", answers="none")
    benchmark.submit("out", workers=1).wait()


def test_each_log_is_read_once_for_all_patterns_and_a_new_run_costs_only_its_own(
    workdir, monkeypatch
):
    def logs_read(builder, twice):
        read.clear()
        assert read_results("out").reread(builder).runs["twice"].tolist() == twice
        return len(read)

    read, streams = [], Output.streams
    measure(["1", "2"])
    monkeypatch.setattr(Output, "streams", lambda self: read.append(self) or streams(self))
    builder = ["answer_sets", *PATTERNS]
    assert logs_read(builder, [2, 4]) == 2
    assert logs_read(builder, [2, 4]) == 0
    assert logs_read(PATTERNS[1], [2, 4]) == 0
    measure(["1", "2", "5"])
    assert logs_read(builder, [2, 4, 10]) == 1


def test_worker_processes_find_the_same(workdir, monkeypatch):
    measure(["1", "2"])
    monkeypatch.setattr(parsing, "_BATCH_BYTES", 1)
    monkeypatch.setattr(Output, "streams", lambda self: pytest.fail("read in this process"))
    runs = read_results("out").reread(["answer_sets", "grounding", *PATTERNS]).runs
    assert runs[["answer_sets", "n", "twice"]].to_numpy().tolist() == [[3, 1, 2], [3, 2, 4]]
