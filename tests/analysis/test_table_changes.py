import pandas as pd

from abc_lab.analysis.changes import ChangeRule, judged_by_script, table_changes
from abc_lab.report.tables.table import Table


def table(rows, counts=None):
    columns = pd.MultiIndex.from_product([["a"], ["time", "timeouts"]])
    return Table(pd.DataFrame(list(rows.values()), list(rows), columns), counts=counts)


OLD = table({"1": [10, 0], "2": [50, 0], "3": [200, 5], "4": [280, 8], "5": [1, 0]}, [9] * 5)
NEW = table({"4": [281, 9], "3": [150, 5], "2": [66, 0], "1": [14, 0]}, [9, 9, 9, 8])


def test_groups_are_matched_by_name():
    changes = table_changes(NEW, OLD, ChangeRule())
    assert changes.frame[["group", "change"]].to_numpy().tolist() == [
        ["4", "more timeouts"],
        ["2", "slower"],
        ["3", "faster"],
    ]
    assert "Only in the reference: 1 group ('5')." in changes.notes
    assert "differs in 1 group ('1')" in str(changes)


def test_a_script_replaces_only_the_verdicts_on_times():
    changes = table_changes(NEW, OLD, ChangeRule())
    assert list(judged_by_script(changes, "s", False, "").frame["change"]) == ["more timeouts"]
    judged = judged_by_script(changes, "s", True, "row 2 differs\n")
    assert judged.summary.startswith("2 regressions") and "row 2 differs" in str(judged)


def test_a_table_without_a_header_is_matched_by_position():
    unnamed = OLD.rename({"a": "configuration 1"})
    assert table_changes(NEW, unnamed, ChangeRule()).compared == 4
