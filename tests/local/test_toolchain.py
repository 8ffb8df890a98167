import pytest

from lastword.errors import CannotRun
from lastword.toolchain import cached_folder, jars


def test_an_interrupted_build_starts_afresh_and_a_complete_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTWORD_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("tool", interrupted)
    folder = cached_folder("tool", lambda folder: (folder / "whole").mkdir(parents=True))
    assert cached_folder("tool", interrupted) == folder
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["whole"]


def test_jars_can_be_supplied_from_a_folder(tmp_path, monkeypatch):
    jar = tmp_path / "flink-kafka" / "connector.jar"
    jar.parent.mkdir()
    jar.touch()
    monkeypatch.setenv("LASTWORD_JARS", str(tmp_path))
    assert jars("flink-kafka") == [jar]


def test_an_unknown_group_lists_the_known_ones():
    with pytest.raises(CannotRun, match="flink-jdbc, flink-kafka, kafka"):
        jars("flink-kafak")
