"""Writing files: nothing is lost, left behind or exposed."""

import concurrent.futures
import errno
import io
import os
import stat
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from trustjax.errors import InputError, notice
from trustjax.files import check_writable, make_folder, replacing, write_text


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("name", ["/dev/fd/{}", "link"])
def test_a_descriptor_opened_for_appending_keeps_what_it_held(tmp_path, name):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        check_writable(path := tmp_path / name.format(file.fileno()))
        write_text(path, "result\n")
        file.write("later\n")
    assert log.read_text() == "earlier\nresult\nlater\n"


def test_a_writer_that_seeks_back_can_append(tmp_path):
    with (tmp_path / "log").open("ab") as log, replacing(f"/dev/fd/{log.fileno()}") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("name", "content")
        file.seek(0)
        whole = file.read()
    assert (tmp_path / "log").read_bytes() == whole
    assert zipfile.ZipFile(io.BytesIO(whole)).read("name") == b"content"


def test_an_output_that_cannot_be_written_is_named_at_once():
    with open(os.devnull) as file, pytest.raises(OSError, match="/dev/fd"):
        check_writable(f"/dev/fd/{file.fileno()}")


@pytest.mark.parametrize("use", [check_writable, make_folder])
@pytest.mark.parametrize("url", ["gs://bucket/run", Path("s3://bucket/run")], ids=str)
def test_a_url_is_not_taken_for_a_local_folder(tmp_path, monkeypatch, use, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="not a URL"):
        use(url)
    assert list(tmp_path.iterdir()) == []


def test_a_private_file_is_never_open_to_others_and_a_replaced_one_keeps_its_mode(tmp_path):
    with replacing(path := tmp_path / "model", private=True):
        assert [mode(draft) for draft in tmp_path.iterdir()] == [0o600]
    write_text(tmp_path / "table", "")
    assert (mode(path), mode(tmp_path / "table")) == (0o600, 0o644)
    path.chmod(0o640)
    os.utime(path, (0, 0))
    write_text(path, "", private=True)
    assert mode(path) == 0o640
    assert path.stat().st_mtime > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    (path := tmp_path / "model").touch()
    os.chown(path, 1234, 5678)
    write_text(path, "new", private=True)
    assert (path.stat().st_uid, path.stat().st_gid, path.read_text()) == (1234, 5678, "new")


def test_a_mount_that_refuses_chmod_can_still_replace_a_file(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    write_text(path := tmp_path / "model", "old")
    for name in "chmod", "chown":
        monkeypatch.setattr(os, name, refuse)
    check_writable(path)
    write_text(path, "new")
    assert (path.read_text(), mode(path)) == ("new", 0o600)


@pytest.mark.skipif(sys.platform != "linux", reason="ACLs are Linux's")
def test_a_replaced_file_gains_no_reader_from_its_folders_acl(tmp_path):
    write_text(path := tmp_path / "model", "old")
    path.chmod(0o640)
    entries = [(1, 6, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 0, -1)]  # the user 1234 may read
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(tmp_path, "system.posix_acl_default", acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    write_text(tmp_path / "table", "")
    write_text(path, "new")
    assert "system.posix_acl_access" in os.listxattr(tmp_path / "table")
    assert "system.posix_acl_access" not in os.listxattr(path)
    assert mode(path) == 0o640


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    write_text(path := tmp_path / ("m" * 255), "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_the_next_write_removes_the_draft_of_a_killed_one_but_not_of_a_live_one(tmp_path):
    script = "import os, trustjax.files\nwith trustjax.files.replacing('monday'): os.kill(os.getpid(), 9)"
    with replacing(tmp_path / "slow") as slow:
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
        assert len(list(tmp_path.glob("*.part"))) == 2
        write_text(tmp_path / "tuesday", "")
        slow.write(b"whole")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"slow": "whole", "tuesday": ""}


def test_writers_of_one_file_do_not_disturb_each_other(tmp_path):
    texts = [str(number) * 1000 for number in range(200)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write_text(tmp_path / "model", text), texts))
    assert [path.read_text() in texts for path in tmp_path.iterdir()] == [True]


def test_a_notice_that_cannot_be_written_is_dropped(capsys, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w")) as broken:
        for stream in (None, broken):
            monkeypatch.setattr(sys, "stderr", stream)
            notice("lost")
    notice("lost, since the stream is now closed")
    monkeypatch.undo()
    notice("shown")
    assert capsys.readouterr() == ("", "shown\n")
