import os
import sys
from concurrent.futures import ThreadPoolExecutor

from maestro_gen.support.filesystem import atomic


def test_write_file_syncs_content_then_directory(tmp_path, monkeypatch):
    file, synced = tmp_path / "a", []
    monkeypatch.setattr(os, "fsync", lambda opened: synced.append((os.fstat(opened).st_ino, file.exists())))
    atomic.write_file(str(file), b"x")
    assert synced == [(file.stat().st_ino, False), (tmp_path.stat().st_ino, True)]

    file.unlink()
    synced.clear()
    atomic.stage_file(str(file), b"x")
    atomic.publish_files([(str(file), True)])
    assert synced == [(file.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_write_file_after_kill_removes_temporary_file(empty_project):
    empty_project.write("a", "old")
    script = "import os; os.replace = lambda *_: os.kill(os.getpid(), 9); "
    script += "from maestro_gen.support.filesystem import atomic; "
    empty_project.run(sys.executable, "-c", script + "atomic.write_file('./a', b'new', 0o444)", status=-9)
    assert empty_project.read("a") == "old"
    atomic.write_file(str(empty_project / "b"), b"new")
    assert sorted(os.listdir(empty_project.root)) == ["a", "b"]
    assert (empty_project / "b").stat().st_mode == (empty_project / "a").stat().st_mode


def test_write_file_concurrent_writers_keep_contents_separate(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: atomic.write_file(f"{tmp_path}/{number}", b"%d" % number), range(100)))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {str(n): str(n) for n in range(100)}
