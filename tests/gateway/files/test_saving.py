import os

import pytest

from louver.files.saving import create, replace


def test_a_new_file_is_private_and_never_replaces_another(tmp_path):
    create(file := tmp_path / "key", b"first")
    with pytest.raises(FileExistsError):
        create(file, b"second")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"first", 0o600)
    assert list(tmp_path.iterdir()) == [file]


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    (file := tmp_path / "file").touch()
    file.chmod(0o640)
    (link := tmp_path / "link").symlink_to(file)
    replace(link, b"new")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, b"new", 0o640)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        replace(file, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
