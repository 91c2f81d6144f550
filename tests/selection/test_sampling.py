import ctypes
import platform
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abc_lab import read_metadata, select_instances
from abc_lab.analysis.sampling import Generator
from abc_lab.errors import AbcLabWarning, UsageError
from tests.selection.libraries import CELLS, by_category, metadata
from tests.support import missing, shared_data

SHARED = ["industrial", "crafted", "random"]


def quietly(frame, **options):
    with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
        return select_instances(frame, **options)


def test_generator_gives_the_published_numbers():
    for seed in (0, 1):
        generator = Generator(seed)
        assert [generator.random() for _ in range(3)] == [1804289383, 846930886, 1681692777]


@pytest.mark.parametrize("seed", [2, 2007, 2**30 - 1])
def test_generator_agrees_with_glibc(seed):
    if platform.libc_ver()[0] != "glibc":
        missing("needs glibc")
    libc = ctypes.CDLL(None)
    libc.srandom(seed)
    generator = Generator(seed)
    assert [generator.random() for _ in range(1000)] == [libc.random() for _ in range(1000)]


@given(st.integers(0, 70), st.integers(0, 1000))
def test_drawing_is_popping_from_a_list(size, seed):
    left, generator = list(range(size)), Generator(seed)
    popped = [left.pop(generator.random() % len(left)) for _ in range(size)]
    assert Generator(seed).draw(size, size) == popped


@pytest.fixture(scope="module")
def library():
    return read_metadata(shared_data("smtcomp/benchmarks.txt.bz2"))


@pytest.mark.parametrize("size", [100, 200])
def test_the_organisers_output_is_reproduced(library, size):
    expected = shared_data(f"smtcomp/selected-size{size}-seed1.txt").read_text().split()
    checks = set(library["id"][library["category"] == "check"])
    ids = select_instances(library, seed=1, size=size).ids
    assert [i for i in ids if i not in checks] == [i for i in expected if i not in checks]
    assert sorted(ids) == sorted(expected)


@pytest.mark.parametrize(
    ("available", "selected"),
    [
        ((500, 50, 50), [85, 10, 5]),
        ((500, 3, 2), [95, 3, 2]),
        ((40, 200, 50), [40, 55, 5]),
        ((40, 5, 100), [40, 5, 55]),
        ((0, 0, 150), [0, 0, 100]),
        ((10, 5, 2), [10, 5, 2]),
        ((40, 20, 100), [40, 20, 40]),
    ],
)
def test_quota_table(available, selected):
    counts = Counter(select_instances(by_category(*available), seed=1).frame["category"])
    assert [counts[name] for name in SHARED] == selected


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ({"size": 19}, [18, 1, 0]),
        ({"shares": (20, 30, 50)}, [20, 30, 50]),
        ({"shares": "33.3, 33.3, 33.4"}, [34, 33, 33]),
        ({"shares": {"random": 71, "crafted": 29}}, [0, 29, 71]),
    ],
)
def test_shares_are_floored_and_industrial_gets_the_rest(options, selected):
    counts = Counter(select_instances(by_category(99, 99, 99), seed=1, **options).frame["category"])
    assert [counts[name] for name in SHARED] == selected


def test_the_easy_threshold_belongs_to_easy():
    frame = metadata(*[(1, "D", "f", "random", level, "sat") for level in (0, 2, 2.1, 3, 4)])
    for threshold, easy in [(2, 2), (3, 4)]:
        cells = select_instances(frame, seed=1, easy_threshold=threshold).frame["cell"]
        assert (cells == "easy-sat").sum() == easy


def by_the_book(frame, seed, size, cap):
    """The competition's rules word for word, on plain lists."""
    random = Generator(seed).random

    def cells_of(rows):
        return [
            [r for r in rows if (r.difficulty > 2, r.status) == (level > 2, status)]
            for level, status in CELLS
        ]

    def allocate(n, cells):
        if sum(map(len, cells)) <= n:
            return [len(cell) for cell in cells]
        level = max(at for at in range(n + 1) if sum(min(len(c), at) for c in cells) <= n)
        slots = [min(len(cell), level) for cell in cells]
        larger = [k for k, cell in enumerate(cells) if len(cell) > level]
        for _ in range(n - sum(slots)):
            slots[larger.pop(random() % len(larger))] += 1
        return slots

    ids = []
    for division in frame["division"].unique():
        listed = list(frame[frame["division"] == division].itertuples())
        ids += [r.id for r in listed if r.category == "check"]
        rows = [r for r in listed if r.category != "check" and r.status != "unknown"]
        for family in dict.fromkeys(r.family for r in listed):
            cells = cells_of([r for r in rows if r.family == family])
            for cell, slots in zip(cells, allocate(cap, cells), strict=True):
                while len(cell) > slots:
                    rows.remove(cell.pop(-1 - random() % len(cell)))
        i, c, r = (sum(row.category == name for row in rows) for name in SHARED)
        crafted, rand = size * 10 // 100, size * 5 // 100
        industrial = size - crafted - rand
        if r < rand:
            industrial, rand = industrial + rand - r, r
        if c < crafted:
            industrial, crafted = industrial + crafted - c, c
            rand += max(industrial - i, 0)
        else:
            crafted += max(industrial - i, 0)
        quotas = [min(industrial, i), min(crafted, c), min(rand, r)]
        quotas[2] = min(r, quotas[2] + size - sum(quotas))
        for name, quota in zip(SHARED, quotas, strict=True):
            cells = cells_of([row for row in rows if row.category == name])
            for cell, slots in zip(cells, allocate(quota, cells), strict=True):
                ids += [cell.pop(random() % len(cell)).id for _ in range(slots)]
    return ids


def libraries(*gaps):
    block = st.tuples(
        st.integers(1, 15),
        st.sampled_from(["A", "A", "B", *gaps]),
        st.sampled_from(["f", "g", "h", *gaps]),
        st.sampled_from([*SHARED, *SHARED, "check", *gaps]),
        st.sampled_from([0, 2, 3, 5, *gaps]),
        st.sampled_from(["sat", "unsat", "unknown", *gaps]),
    )
    return st.lists(block, min_size=3, max_size=25).map(lambda blocks: metadata(*blocks))


seeds, sizes, caps = st.integers(0, 2**30 - 1), st.integers(1, 60), st.integers(1, 40)


@given(libraries(), seeds, sizes, caps)
def test_the_draw_follows_the_rules_word_for_word(frame, seed, size, cap):
    selection = quietly(frame, seed=seed, size=size, family_cap=cap)
    assert selection.ids == by_the_book(frame, seed, size, cap)


@settings(max_examples=50)
@given(libraries(None), seeds, sizes, caps, st.booleans())
def test_properties_hold_whatever_is_missing(frame, seed, size, cap, keep_unknown):
    options = {"seed": seed, "size": size, "family_cap": cap, "keep_unknown": keep_unknown}
    selection = quietly(frame, **options)
    ids = selection.ids
    assert ids == quietly(frame, **options).ids
    assert sorted([*ids, *selection.left_out["id"]]) == sorted(frame["id"])
    is_check = frame["category"] == "check"
    assert set(frame["id"][is_check]) <= set(ids)

    frame = frame.fillna({"division": "-", "family": "-"})
    any_status = keep_unknown or frame["status"].isna().all()
    eligible = frame[~is_check & (frame["status"].isin(["sat", "unsat"]) | any_status)]
    drawn = frame[~is_check & frame["id"].isin(ids)]
    assert set(drawn["id"]) <= set(eligible["id"])
    families = drawn[drawn["family"] != "-"].groupby(["division", "family"]).size()
    assert (families <= cap).all()
    for division, rows in eligible.groupby("division"):
        counts = Counter(rows["family"])
        enough = sum(n if family == "-" else min(n, cap) for family, n in counts.items())
        assert (drawn["division"] == division).sum() == min(size, enough)

    summary = selection.summary
    parts = summary[["unknown status", "over family cap", "available", "check"]]
    assert (parts.sum(axis=1) == summary["listed"]).all()
    empty = selection.slack.loc[lambda slack: slack["to"].isna(), "slots"].sum()
    assert len(drawn) + empty == size * len(summary)
    assert selection.report.xs("all", level="cell")["selected"].sum() == len(selection)
    assert f"Seed {seed};" in selection._repr_html_()


def test_a_seed_is_picked_and_repeats_the_selection():
    frame = by_category(300, 50, 50)
    first, second = select_instances(frame), select_instances(frame)
    assert first.ids != second.ids
    assert select_instances(frame, seed=first.seed).ids == first.ids


def test_a_plain_collection_is_stratified_on_what_there_is():
    frame = metadata((900, *[None] * 3, 1, None), (50, *[None] * 3, 4, None))
    selection = select_instances(frame[["id", "difficulty"]], seed=3, size=40)
    assert Counter(selection.frame["cell"]) == {"easy": 20, "hard": 20}
    assert selection.slack.empty
    assert "states no category or status" in selection.to_text()
    assert len(select_instances(frame[["id"]], seed=3, size=500)) == 500


def test_unknown_statuses_get_their_own_cells_on_request():
    frame = metadata(*[(30, "D", "f", "crafted", 0, s) for s in ("sat", "unsat", "unknown")])
    kept = select_instances(frame, seed=1, size=30, keep_unknown=True)
    assert Counter(kept.frame["status"]) == {"sat": 10, "unsat": 10, "unknown": 10}
    with pytest.warns(AbcLabWarning, match="Fewer than 70 .* in 'D'.* keep_unknown"):
        assert len(select_instances(frame, seed=1, size=70)) == 60


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ((300, "D", "f", "crafted", 0, "sat"), "family cap of 200"),
        ((300, "D", None, None, 0, "sat"), "Only some instances have a category in 'D'"),
        ((1, None, "f", "crafted", 0, "sat"), "Only some instances have a division"),
    ],
)
def test_a_sample_that_may_surprise_is_warned_of(other, message):
    with pytest.warns(AbcLabWarning, match=message):
        select_instances(metadata((5, "D", "g", "crafted", 0, "sat"), other), seed=1, size=250)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("seed", value) for value in (-1, 2**30, 1.5, "x", True)],
        *[("size", value) for value in (0, None, 10**30)],
        *[("shares", v) for v in ((0.85, 0.1, 0.05), (110, -5, -5), "85,15", "a,b,c", {"x": 100})],
        ("family_cap", 0),
        ("easy_threshold", float("nan")),
        ("keep_unknown", "maybe"),
        ("group_by", "size"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        select_instances(by_category(1, 1, 1), **{name: value})
