"""Macros and the whole evaluation section, through pdflatex."""

import re
import subprocess

import nbformat
import pandas as pd
import papermill
import pytest

from abc_lab import (
    Benchmark,
    Latex,
    Paper,
    example_library,
    grid,
    read_results,
    scan_instances,
    select_instances,
)
from abc_lab.errors import AbcLabWarning, UsageError
from tests.analysis.frames import raced
from tests.analysis.test_race import ORDER
from tests.analysis.test_race import rows as race_rows
from tests.notebook.made_up import from_rows
from tests.support import TEMPLATES, need, shared_data
from tests.tables.support import LAYOUTS, compile_latex

NAMES = ["a_b", "50% #1", r"x\y{z", "Zoë --n=1 & ~^^", "$a$"]
TYPED = ["a_b", r"50\% \#1", r"x\textbackslash{}y\{z", r"Zoë --n=1 & ~\textasciicircum{}^", "$a$"]


def sheet(folder, names, name="runs", factor=1):
    """The first configuration solves 12 instances, the next 11, and so on, ever more slowly."""
    rows = [
        (
            f"i{n}",
            "xy"[n % 2],
            each,
            "ok" if n >= at else "timeout",
            factor * (at + 1) * (1 + n / 10),
        )
        for at, each in enumerate(names)
        for n in range(12)
    ]
    path = folder / f"{name}.csv"
    columns = ["instance", "group", "configuration", "status", "time"]
    frame = pd.DataFrame(rows, columns=columns)
    frame.assign(time=frame["time"].where(frame["status"] == "ok", 100)).to_csv(path, index=False)
    return path


def page_of(folder, layout="article"):
    """Twice, for the references."""
    for _ in range(2):
        page = compile_latex(r"\input{evaluation}", folder, r"\usepackage{graphicx}", layout)
    assert "??" not in page
    return " ".join(page.split())


def test_macros_take_any_name_and_work_anywhere(tmp_path):
    read_results(sheet(tmp_path, NAMES), 100).save_macros(tmp_path / "numbers.tex")
    quoted = " ".join(rf"[\result{{{name}}}{{solved}}]" for name in [*TYPED, r"a\_b"])
    quoted += r" $n=\result{}{instances}$ \section{In \result{}{limit} s, \result{$a$}{name}}"
    quoted += r"\groupresult{x}{$a$}{solved} of \groupresult{x}{}{instances}, "
    quoted += r"\result{$a$}{finding} it, \result{$a$}{p_statement}, VBS \result{VBS}{par2}"
    page = " ".join(compile_latex(quoted, tmp_path, r"\input{numbers}").split())
    assert "[12] [11] [10] [9] [8] [12] n = 12" in page
    assert "In 100 s, $a$" in page
    assert "4 of 6, significantly slower than it, pHolm = 0.002, VBS 1.55" in page


@pytest.mark.parametrize("look_up", ["{a}{solvd}", "{c}{solved}", "{a}{p}", "{}{cpu}"])
def test_an_unknown_result_is_an_error(tmp_path, look_up):
    read_results(sheet(tmp_path, "ab"), 100).save_macros(tmp_path / "numbers.tex")
    with pytest.raises(AssertionError, match="There is no result"):
        compile_latex(rf"\result{look_up}", tmp_path, r"\input{numbers}")


def test_two_experiments_in_one_paper(tmp_path):
    results = read_results(sheet(tmp_path, "ab"), 100)
    results.save_macros(tmp_path / "one.tex")
    results.reread(timeout=1.55).save_macros(tmp_path / "two.tex", command="quick")
    text = r"\result{a}{solved} and \quick{a}{solved}"
    assert "12 and 6" in compile_latex(text, tmp_path, r"\input{one}\input{two}")
    with pytest.raises(UsageError, match="Unknown baseline"):
        results.save_macros(tmp_path / "x.tex", baseline="c")


def test_odd_names_and_latex_names_reach_the_page(tmp_path):
    results = read_results(sheet(tmp_path, NAMES), 100).rename({"a_b": Latex(r"\textsc{Ours}$_2$")})
    Paper(results).save(tmp_path)
    page = page_of(tmp_path)
    assert "textsc" not in page
    assert "50% #1, solves 11 of the instances" in page


def test_one_more_baseline_updates_everything_but_what_was_edited(tmp_path):
    first, folder = sheet(tmp_path, "ab"), tmp_path / "out"
    before = {path: path.read_bytes() for path in Paper(read_results(first, 100)).save(folder)}
    assert "a has the lowest PAR-2, 1.55 s" in page_of(folder)
    both = read_results([first, sheet(tmp_path, ["new"], "more", factor=0.5)], 100)
    Paper(both).save(folder)
    assert {path.name for path in before if path.read_bytes() == before[path]} <= {
        "main.tex",
        "setup.tex",
    }
    assert "new has the lowest PAR-2, 0.78 s" in page_of(folder)

    edited = (folder / "evaluation.tex").read_text() + "My own words."
    (folder / "evaluation.tex").write_text(edited)
    with pytest.warns(AbcLabWarning, match="evaluation.new.tex"):
        Paper(both.select(["a"])).save(folder)
    assert (folder / "evaluation.tex").read_text() == edited
    assert (folder / "tables/speedups.tex").exists()  # which the edited text includes
    (folder / "evaluation.new.tex").replace(folder / "evaluation.tex")
    assert "a has a PAR-2 of 1.55 s" in page_of(folder)


def test_an_edited_table_never_shows_old_numbers_beside_new_text(tmp_path):
    folder, table = tmp_path / "out", tmp_path / "out/tables/scores.tex"
    Paper(read_results(sheet(tmp_path, "ab"), 100)).save(folder)
    table.write_text(edited := table.read_text() + "My remark.")
    Paper(read_results(sheet(tmp_path, "ab"), 100)).save(folder)
    assert "My remark." in page_of(folder)
    with pytest.warns(AbcLabWarning, match="scores.new.tex"):
        Paper(read_results(sheet(tmp_path, "ab", factor=0.5), 100)).save(folder)
    assert table.read_text() == edited
    page = page_of(folder)
    assert "a has the lowest PAR-2, 0.78 s" in page and "1.55" not in page


@pytest.mark.parametrize("name", ["tables/scores.tex", "figures/cactus.pdf"])
def test_an_edited_text_never_shows_an_edited_file_beside_newer_numbers(tmp_path, name):
    folder, edited = tmp_path / "out", tmp_path / "out" / name
    for _ in range(2):  # While nothing is new, saving does no harm.
        Paper(read_results(sheet(tmp_path, "ab"), 100)).save(folder)
        for path in (edited, folder / "evaluation.tex"):
            path.write_bytes(path.read_bytes() + b"% mine")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    faster = Paper(read_results(sheet(tmp_path, "ab", factor=0.5), 100))
    with pytest.raises(UsageError, match=rf"{name} and evaluation\.tex"):
        faster.save(folder)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
    edited.rename(tmp_path / "mine")
    assert edited in faster.save(folder) and "0.78" in (folder / "tables/scores.tex").read_text()


def test_the_set_up_does_not_say_that_runs_had_a_limit_under_which_they_are_only_read(tmp_path):
    results = read_results(sheet(tmp_path, "ab"), 100)
    assert "Each run had 100 s" in text_of(Paper(results))
    assert "as if it had 50 s" in text_of(Paper(results.reread(timeout=50)))


def test_an_edited_text_never_gets_the_numbers_of_another_baseline(tmp_path):
    first, folder = sheet(tmp_path, "ab"), tmp_path / "out"
    Paper(read_results(first, 100)).save(folder)
    with (folder / "evaluation.tex").open("a") as text:
        text.write("My own words.")
    numbers = (folder / "numbers.tex").read_text()
    both = read_results([first, sheet(tmp_path, ["new"], "more", factor=0.5)], 100)
    with pytest.raises(UsageError, match=r"for the baseline b, .* against a, so nothing"):
        Paper(both).save(folder)
    assert (folder / "numbers.tex").read_text() == numbers
    with pytest.warns(AbcLabWarning, match="evaluation.new.tex"):
        Paper(both, baseline="b").save(folder)
    assert "The baseline, b, solves 11" in page_of(folder)


def text_of(paper):
    """The section as the notebook shows it."""
    return " ".join(str(paper).split())


def test_two_instances_get_no_claim_and_no_interval(tmp_path):
    rows = [
        (instance, name, repetition, "ok", factor + repetition / 10)
        for instance in "xy"
        for factor, name in enumerate("ab", 1)
        for repetition in (1, 2, 3)
    ]
    columns = ["instance", "configuration", "repetition", "status", "time"]
    Paper(read_results(pd.DataFrame(rows, columns=columns), 100)).save(tmp_path)
    page = page_of(tmp_path).replace("- ", "")
    assert "impossible to tell, on these 2 instances, from the baseline" in page
    assert "significantly" not in page and "interval from" not in page
    assert "with its 95% interval" not in page


def test_the_best_of_many_is_corrected_for():
    times = {"instance": [f"i{n}" for n in range(12)], "base": 2.5, "lucky": [1.5] * 10 + [2.6] * 2}
    assert "it is significantly faster" in text_of(
        Paper(read_results(pd.DataFrame(times), 100), baseline="base")
    )
    times |= {f"other {n}": [2.4, 2.7] * 6 for n in range(8)}
    text = text_of(Paper(read_results(pd.DataFrame(times), 100), baseline="base"))
    assert "neither significantly faster nor slower" in text and "p_Holm = 0.347" in text


def test_a_winner_is_named_with_its_wrong_answers_and_the_caveat_stands_once(tmp_path):
    runs = pd.read_csv(sheet(tmp_path, "ab")).assign(status="ok", answer="sat")
    runs["time"] = runs["configuration"].map({"a": 1.5, "b": 50.5})
    results = read_results(runs.assign(wrong=runs.index == 0), 100)
    assert results.compare().summary.endswith("a gave 1 wrong answer.")
    paper = Paper(results)
    sentences = re.split(r"(?<=\.) ", text_of(paper))
    claims = [each for each in sentences if re.search("lowest|speed-up of|significantly", each)]
    assert len(claims) == 3 and all("1 wrong answer" in each for each in claims)
    paper.save(tmp_path)
    assert "wrong answer" in (tmp_path / "setup.tex").read_text().rpartition("limit.")[2]
    tables = "".join(path.read_text() for path in tmp_path.glob("tables/*"))
    assert "Counted as unsolved" not in re.sub("(?m)^%.*", "", tables)


def test_after_a_race_all_counts_are_of_the_same_instances(tmp_path):
    rows = [*race_rows("a", [1] * 100), *race_rows("b", [4] * 100), *race_rows("c", [10] * 100)]
    late = ORDER[9:]
    results = raced(
        from_rows(tmp_path, rows), lambda r: r["instance"].isin(late) & (r["configuration"] == "c")
    )
    with pytest.warns(AbcLabWarning, match="leaves out 91"):
        text = text_of(Paper(results))
    assert "on 9 instances" in text and "wins on 9 of" in text and "order of seed 1" in text
    assert results.race().summary in text and "significantly" not in text


def test_the_set_up_names_a_selection_and_knows_of_seeds(workdir):
    selection = select_instances(scan_instances(example_library("library")), seed=7, size=2)
    commands = {"a": "true SEED", "b": "sleep 0.2; true SEED"}
    benchmark = Benchmark(selection, commands, repetitions=2, answers="none")
    benchmark.submit("out", workers=1).wait(progress=False)
    results = read_results("out")
    assert re.search(r"random selection of \d+ among \d+ .*seed 7", text_of(Paper(results)))
    assert "not known to be shuffles or seeds" not in " ".join(results.compare().notes)


def test_mip_results_are_ranked_by_the_shifted_geometric_mean(tmp_path):
    paper = Paper(read_results(shared_data("mittelmann/milp.csv"), 7200))
    assert "COPT has the lowest SGM" in text_of(paper) and "1.72 times" in text_of(paper)
    paper.save(tmp_path)
    assert "9.93" in page_of(tmp_path)


def test_text_and_tables_round_alike_and_the_notebook_shows_both(tmp_path):
    paper = Paper(read_results(sheet(tmp_path, ["<a>", "b"], factor=0.001), 100))
    assert "<a> has the lowest PAR-2, 0.0016 s" in text_of(paper)
    page = paper._repr_html_()
    assert page.count("0.0016") >= 3 and "<a>" not in page
    assert "Table 1:</b> Instances solved" in page and page.count("<img") == 2


def run_template(folder, **parameters):
    notebook = papermill.execute_notebook(
        TEMPLATES["paper"], folder / "ran.ipynb", parameters, cwd=folder, progress_bar=False
    )
    nbformat.validate(notebook)
    return folder / "paper"


def test_the_template_on_a_competition(tmp_path):
    source = shared_data("sat2023/results_main_detailed.csv")
    folder = run_template(tmp_path, sources=[str(source)], timeout=5000)
    for layout in LAYOUTS:
        page = page_of(folder, layout)
        assert all(number in page for number in ("3274.01", "147", "169", "p = 0.237"))
    assert "wall-clock" not in page


def test_the_template_on_a_grid_merged_with_a_second_folder(workdir):
    need("minisat")
    for family, size in (("small", 4), ("large", 6)):
        (workdir / family).mkdir()
        for holes in (size, size + 1):
            (workdir / family / f"php{holes}.cnf").write_text(pigeons(holes))
    sweep = grid("minisat {luby} -phase-saving={phase}", luby=["-luby", "-no-luby"], phase=[0, 2])
    for name, configurations in (("sweep", sweep), ("other", {"plain": "minisat -no-pre"})):
        Benchmark("*/*.cnf", configurations, timeout=60, repetitions=2).submit(
            name, workers=1
        ).wait()
    parameters = {"names": {"plain": "no_pre"}, "baseline": "no_pre", "group_by": "folder"}
    folder = run_template(workdir, sources=["sweep", "other"], **parameters)
    assert sorted(path.stem for path in folder.glob("*/*")) == sorted(
        ["scores", "groups", "speedups", "effects", "effects", "cactus", "scatter"]
    )
    for layout in LAYOUTS:
        page = page_of(folder, layout)
    assert "We ran 5 configurations on 4 instances, with 2 repetitions of each" in page
    assert re.search(r"We used minisat [(\d]", page)
    assert re.search(r"± [\d.<]+", page)
    assert re.search(r"largest effect is that of (luby=-no-luby|phase=2): it changes", page)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main"]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def pigeons(holes):
    seats = [[pigeon * holes + hole + 1 for hole in range(holes)] for pigeon in range(holes + 1)]
    apart = [[-a, -b] for hole in zip(*seats, strict=True) for a in hole for b in hole if a < b]
    lines = [" ".join(map(str, [*clause, 0])) for clause in seats + apart]
    return "\n".join([f"p cnf {holes * (holes + 1)} {len(lines)}", *lines, ""])


def test_costs_without_times_give_a_section_on_quality(tmp_path):
    results = read_results(shared_data("maxsat2020/costs.csv"))
    Paper(results, best_known=shared_data("maxsat2020/best_known.csv")).save(tmp_path)
    page = page_of(tmp_path, "two columns")
    assert "0.808" in page
    assert "PAR" not in page
    assert not re.search(r"\?|limit|unsolved", str(results.aggregate()))


def test_optimisers_that_prove_nothing_are_shown_by_quality_alone(workdir):
    commands = {"good": "echo o 9; echo o 3; sleep", "poor": "echo o 7; sleep"}
    Benchmark(["60"], commands, combine="CONF INST", timeout=2).submit("out", workers=1).wait()
    paper = Paper(read_results("out"))
    assert (list(paper.tables), list(paper.figures)) == (["quality"], ["anytime"])
    paper.save(workdir / "paper")
    page = page_of(workdir / "paper")
    assert "good has the highest score, 1.000" in page
    assert "That of poor is 0.500" in page


def test_a_paper_rests_on_the_instances_that_all_have_run(tmp_path):
    def baseline(*instances):
        return read_results(pd.DataFrame({"instance": instances, "c": 50.5}), 100)

    ours = read_results(sheet(tmp_path, "ab"), 100)
    with pytest.warns(AbcLabWarning, match="leaves out 9 instances"):
        Paper(read_results([ours, baseline("i0", "i2", "i4")])).save(tmp_path)
    page = page_of(tmp_path)
    assert "on 3 instances. We leave out 9 further instances" in page
    assert "a has the lowest PAR-2, 1.20 s, and solves 3 of the 3" in page


def test_solvers_that_never_met_have_no_common_ranking():
    runs = {"instance": list("pqrs"), "group": list("uuvv"), "solver": list("aabb"), "time": 1.5}
    results = read_results(pd.DataFrame(runs), 100)
    with pytest.raises(UsageError, match="select"):
        Paper(results)
    assert list(Paper(results.select(groups="v")).tables["scores"].index) == ["b"]


def test_the_set_up_says_that_answers_conflict(tmp_path):
    runs = {"instance": "p", "solver": ["a", "b"], "time": 1.5, "answer": ["sat", "unsat"]}
    Paper(read_results(pd.DataFrame(runs), 100)).save(tmp_path)
    assert "Answers conflict on 1 instance" in (tmp_path / "setup.tex").read_text()


def test_the_text_explains_a_test_that_the_speed_up_does_not_bear_out(tmp_path):
    def text(hardest):
        times = {"instance": [f"i{n}" for n in range(12)], "new": [1] * 11 + [hardest], "old": 2}
        pd.DataFrame(times).to_csv(tmp_path / "times.csv", index=False)
        results = read_results(tmp_path / "times.csv", 100, columns={"layout": "column per solver"})
        Paper(results, baseline="old").save(tmp_path / "paper")
        return (tmp_path / "paper" / "evaluation.tex").read_text()

    assert "weighs all instances alike" in text(hardest=12)
    assert "weighs all instances alike" in text(hardest=99)
    assert "weighs all instances alike" not in text(hardest=1)
