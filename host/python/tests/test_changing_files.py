"""Files that change after their dataset was opened, and Zarr chunks that were never there."""

import os
import shutil

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import tensormill
from lerobot_support import Recorded, found
from robots_support import motion, write_hdf5
from video_files import CAMERA, video_of, write_dataset

ROWS = motion(120, 0)["action"]


def as_zarr(root, values, **options):
    zarr.open_group(root, mode="w").create_array("data/action", data=values, **options)
    return root, root / "data/action/c/1/0"


def as_zip(root, values):
    folder, _ = as_zarr(root / "store", values, chunks=(40, 3), compressors=None)
    return (path := root / "store.zip"), type(path)(shutil.make_archive(folder, "zip", folder))


def as_lerobot(version):
    def write(root, values):
        recorded = Recorded(version, [40] * 3, files=[0, 1, 2])
        for rows, own in zip(recorded.rows, np.split(values, 3), strict=True):
            rows["action"] = own
        return recorded.save(root, compression="none"), root / recorded.path(1)

    return write


def as_file(name, save):
    def write(root, values):
        save(root / name, values)
        return root / name, root / name

    return write


FORMATS = {
    "npy": as_file("action.npy", np.save),
    "npz": as_file("all.npz", lambda path, values: np.savez(path, action=values)),
    "hdf5": as_file("episode.hdf5", lambda path, values: write_hdf5(path, {"action": values})),
    "zarr": lambda root, values: as_zarr(root, values, chunks=(40, 3), compressors=None),
    "shards": lambda root, values: as_zarr(root, values, chunks=(10, 3), shards=(40, 3)),
    "zip": as_zip,
    "v2.1": as_lerobot("v2.1"),
    "v3.0": as_lerobot("v3.0"),
}


def backdate(file, other):
    before = file.stat()
    file.write_bytes(other.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "replaced": lambda file, other: other.replace(file),
    "rewritten": lambda file, other: file.write_bytes(other.read_bytes()),
    "backdated": backdate,
    "cut": lambda file, _: os.truncate(file, 50),
    "removed": lambda file, _: file.unlink(),
}


def both(tmp_path, write):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    return *write(tmp_path / "old", ROWS), write(tmp_path / "new", -ROWS)[1]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_is_named(tmp_path, format, change):
    path, file, other = both(tmp_path, FORMATS[format])
    dataset = tensormill.open(path)
    CHANGES[change](file, other)
    with pytest.raises(tensormill.DataError, match="since it was opened") as error:
        dataset["action"]
    assert file.name in str(error.value)


@pytest.mark.parametrize("format", FORMATS)
def test_new_permissions_and_links_are_no_change(tmp_path, format):
    path, file, _ = both(tmp_path, FORMATS[format])
    dataset = tensormill.open(path)
    file.chmod(0o400)
    os.link(file, tmp_path / "snapshot")
    assert_array_equal(dataset["action"], ROWS)


@pytest.mark.parametrize("change", CHANGES)
def test_a_video_that_changes_before_its_first_frame_is_read(tmp_path, change):
    write_dataset(tmp_path, (9, 9, 9))
    dataset = tensormill.open(tmp_path)
    CHANGES[change](video_of(tmp_path, 1), video_of(tmp_path, 2))
    with pytest.raises(tensormill.DataError, match=r"1\.mp4: .* since it was opened"):
        tensormill.Loader(dataset, windows={CAMERA: 0}, episodes=[1])


@pytest.mark.parametrize(
    ("zeros", "chunks"),
    [(np.s_[:70], (20, 3)), (np.s_[35:], (20, 3)), (np.s_[:, 1], (20, 1))],
)
def test_chunks_of_the_fill_value_are_no_loss(tmp_path, zeros, chunks):
    values = ROWS.copy()
    values[zeros] = 0
    root, _ = as_zarr(tmp_path, values, chunks=chunks)
    assert [it.severity for it in found(root, "absent-chunks")] == ["warning"]
    strict = tensormill.Loader(tensormill.open(root), host=tensormill.Host(strict=True))
    assert_array_equal(strict.take(range(120))["action"], values)


@pytest.mark.parametrize(("frames", "severity"), [(1, "warning"), (40, "error")])
def test_chunks_of_one_frame_are_lost_only_if_many_are_absent(tmp_path, frames, severity):
    values = ROWS.copy()
    values[50 : 50 + frames] = 0
    root, _ = as_zarr(tmp_path, values, chunks=(1, 3))
    assert [it.severity for it in found(root, "absent-chunks")] == [severity]


def test_a_lost_chunk_is_found_among_those(tmp_path):
    values = ROWS.copy()
    values[:30] = 0
    root, _ = as_zarr(tmp_path, values, chunks=(20, 3))
    (root / "data/action/c/3/0").unlink()
    assert [(it.severity, it.frame) for it in found(root, "absent-chunks")] == [("error", 60)]
