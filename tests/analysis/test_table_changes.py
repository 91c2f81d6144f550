import pandas as pd

from abc_lab import Table, read_results
from tests.running import script


def table(rows, counts=None):
    columns = pd.MultiIndex.from_product([["a"], ["time", "timeouts"]])
    return Table(pd.DataFrame(list(rows.values()), list(rows), columns), counts=counts)


OLD = table({"1": [10, 0], "2": [50, 0], "3": [200, 5], "4": [280, 8], "5": [1, 0]}, [9] * 5)
NEW = table({"4": [281, 9], "3": [150, 5], "2": [66, 0], "1": [14, 0]}, [9, 9, 9, 8])


def changes_between(new, old, folder, **options):
    for name, each in (("new.json", new), ("old.json", old)):
        each.save(folder / name)
    return read_results(folder / "new.json").changes_from(
        read_results(folder / "old.json"), **options
    )


def test_groups_are_matched_by_name(tmp_path):
    changes = changes_between(NEW, OLD, tmp_path, min_seconds=5)
    assert changes.frame[["group", "change"]].to_numpy().tolist() == [
        ["4", "more timeouts"],
        ["2", "slower"],
        ["3", "faster"],
    ]
    assert "Only in the reference: 1 group ('5')." in changes.notes
    assert "differs in 1 group ('1')" in str(changes)


def test_a_script_replaces_only_the_verdicts_on_times(tmp_path):
    def judged_by(body):
        return changes_between(NEW, OLD, tmp_path, rule=script(tmp_path / "rule.sh", body))

    assert list(judged_by("exit 0").frame["change"]) == ["more timeouts"]
    judged = judged_by("echo row 2 differs; exit 2")
    assert judged.summary.startswith("2 regressions") and "row 2 differs" in str(judged)


def test_a_table_without_a_header_is_matched_by_position(tmp_path):
    assert changes_between(NEW, OLD.rename({"a": "configuration 1"}), tmp_path).compared == 4
