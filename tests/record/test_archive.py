import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

from abc_lab import AbcLabError, Benchmark, read_results
from abc_lab.store import archive
from abc_lab.store.archive import cleaner, members_of, write_archive
from abc_lab.store.folder import Folder
from tests.record.notebooks import record_of
from tests.running import abc_lab, eventually, export, run, script


@pytest.fixture
def scratch(workdir, monkeypatch):
    """Where archives are unpacked."""
    (workdir / "deep/scratch").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(workdir / "deep/scratch"))
    return workdir / "deep/scratch"


@pytest.fixture
def packed(scratch):
    export(run([1, 2], "echo").path, Path("out.zip"))
    return Path("out.zip")


def test_export_holds_the_whole_experiment_and_nothing_private(workdir, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")

    def doubled(run):
        return {"double": 2 * int(run.stdout)}

    experiment = run([1, 2], "echo", output_builder=doubled, setup="echo $API_TOKEN")
    results = experiment.results()
    results.save()
    record = record_of(experiment.path)
    for name in (".env", "cache/x.json", "work/000001/inputs/a.cnf", "overnight/mail/sent.json"):
        script(experiment.path / name, "hunter2")

    done = abc_lab("export", "out")
    assert (done.returncode, done.stdout) == (0, "out.zip\n")
    with zipfile.ZipFile("out.zip") as file:
        assert not [name for name in file.namelist() if b"hunter2" in file.read(name)]
        assert b"Record of out" in file.read(f"out/records/{record.html.name}")
        assert "out/table.tex" in file.namelist()
    shutil.rmtree("out")
    opened = read_results("out.zip")
    assert opened.runs.equals(results.runs) and list(opened.runs["double"]) == [2, 4]
    assert opened.aggregate().to_latex() == results.aggregate().to_latex()
    assert opened.run(2, "echo").stdout == "2\n"
    assert read_results("out.zip", 5, output_builder="memory").timeout == 5
    with pytest.raises(AbcLabError, match="Name a folder"):
        opened.save()


def test_export_replaces_nothing_unasked(packed):
    packed.write_text("mine")
    refused = abc_lab("export", "out")
    assert refused.returncode == 2 and "--force" in refused.stderr and packed.read_text() == "mine"
    assert abc_lab("export", "out", "--force").returncode == 0 and archive.is_archive(packed)


def test_a_running_experiment_is_packed_as_it_stands(scratch):
    experiment = Benchmark([0, 600], "sleep").submit("out", workers=1)
    try:
        eventually(lambda: experiment.status().done)
        export(experiment.path, Path("out.zip"))
        assert list(read_results("out.zip").runs["status"]) == ["ok", "pending"]
        assert experiment.status().state == "running"
    finally:
        experiment.cancel()


def test_it_opens_renamed_and_zipped_again(packed):
    shutil.copy(packed, "download")
    shutil.make_archive("flat", "zip", "out")
    for name in ("download", "flat.zip"):
        assert list(read_results(name).runs["status"]) == ["ok", "ok"]


def test_a_link_out_of_the_folder_is_not_packed(packed):
    Path("private").write_text("hunter2")
    Path("out/table.tex").symlink_to("../private")
    with pytest.raises(AbcLabError, match="leads out of the experiment folder"):
        export("out", Path("new.zip"))


def test_unpacking_writes_nothing_outside_and_no_link(packed, workdir):
    with zipfile.ZipFile(packed, "a") as file:
        for name in ("out/../../evil", f"{workdir}/evil", "out/attempts/../../evil", "out/evil.py"):
            file.writestr(zipfile.ZipInfo(name), "evil")
        link = zipfile.ZipInfo("out/table.tex")
        link.external_attr = 0o120777 << 16
        file.writestr(link, str(workdir))
    assert len(read_results(packed).runs) == 2
    assert not [path for path in workdir.rglob("*") if "evil" in path.name or path.is_symlink()]


def test_opening_runs_none_of_its_scripts(scratch):
    builder = script("builder.sh", f"touch {Path.cwd()}/ran; echo 1")
    export(run([1], "echo", output_builder=f"./{builder}").path, Path("out.zip"))
    os.remove("ran")
    read_results("out.zip").aggregate()
    assert not os.path.exists("ran")


def test_a_bomb_is_refused_before_anything_is_written(packed, scratch):
    with (
        zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as file,
        file.open("out/attempts/000001-bomb.jsonl", "w") as bomb,
    ):
        for _ in range(400):
            bomb.write(bytes(1 << 20))
    with pytest.raises(AbcLabError, match="times its size"):
        read_results(packed)
    assert os.listdir(scratch) == []


def test_an_endless_index_is_refused(packed):
    with zipfile.ZipFile(packed, "a") as file:
        for number in range(600):
            file.writestr(f"{number}{'x' * 60_000}", "")
    with pytest.raises(AbcLabError, match="list of files is over"):
        read_results(packed)


def test_our_own_archive_never_looks_like_a_bomb(packed, monkeypatch):
    monkeypatch.setattr(archive, "ARCHIVE_ALLOWANCE_BYTES", 0)
    Path("out/runs.csv").write_bytes(bytes(5 << 20))
    export("out", packed)
    assert len(read_results(packed).runs) == 2


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damage_is_reported_and_leaves_nothing(packed, scratch, damage):
    data = bytearray(packed.read_bytes())
    data[200] ^= 0xFF
    packed.write_bytes(data[: len(data) // 2] if damage == "cut" else data)
    with pytest.raises(AbcLabError, match="damaged or cut off"):
        read_results(packed)
    assert os.listdir(scratch) == []


def test_another_zip_file_is_told_from_ours(scratch):
    with zipfile.ZipFile("photos.zip", "w") as file:
        file.writestr("a.txt", "")
    with pytest.raises(AbcLabError, match="holds no experiments"):
        read_results("photos.zip")


def test_a_folder_of_experiments_suggests_its_latest(workdir):
    shutil.copytree(run([1], "echo", folder="nights/01").path, "nights/02")
    refused = abc_lab("export", "nights")
    assert refused.returncode == 2 and "such as nights/02" in refused.stderr


@pytest.mark.parametrize("shown", ["~", "a much longer text than the name was, 0123456789"])
def test_every_text_is_cleaned_and_the_numbers_stay(scratch, workdir, shown):
    script("solver", f'echo "{workdir}/$1 by x@example.org"; echo {workdir}/$1 > kept.txt')
    Path("b@b.cnf").touch()
    run(["a"], "./solver", keep="kept.txt")
    experiment = run(["a", "b@b.cnf"], "./solver", keep="kept.txt")
    folder = Folder(experiment.path)
    usual = cleaner(folder)
    members = members_of(folder, lambda text: usual(text).replace(str(workdir), shown))
    write_archive(Path("out.zip"), members, "out")

    opened = read_results("out.zip")
    assert list(opened.runs["instance"]) == ["a", "b@b.cnf"]
    assert opened.runs["wall_time"].equals(experiment.results().runs["wall_time"])
    one = opened.run("a", "./solver")
    assert one.stdout == f"{shown}/a by (address removed)\n"
    assert one.files == {"kept.txt": f"{shown}/a\n".encode()}
    assert "lost" not in repr(opened)
