import os
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

from lsa.errors import InputError
from lsa.tables.reader import read_text_rows
from lsa.tables.writer import write_table

FRAME = pl.DataFrame({"code": ["007", 'a "b",\nc'], "x": [0.1 + 0.2, -2.5]})


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".csv.gz", ".parquet", ".xlsx"])
def test_batches_round_trip_as_one_table(tmp_path, suffix):
    write_table([FRAME, FRAME], path := tmp_path / f"out{suffix}")
    result = pl.concat(read_text_rows(path))
    assert result["code"].to_list() == FRAME["code"].to_list() * 2
    assert result["x"].cast(float).to_list() == pytest.approx(FRAME["x"].to_list() * 2, rel=1e-15)
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("width", [1001, 2000])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".npy"])
def test_thousands_of_columns_keep_their_order(tmp_path, suffix, width):
    values = np.random.default_rng(0).integers(1000, size=(3, width)) / 4
    write_table([pl.DataFrame(values, orient="row")], path := tmp_path / f"out{suffix}")
    assert np.array_equal(pl.concat(read_text_rows(path)).cast(float).to_numpy(), values)


def test_an_array_holds_the_numeric_columns(tmp_path):
    write_table([FRAME, FRAME], tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[0.1 + 0.2], [-2.5]] * 2


def test_text_never_becomes_a_formula_and_signed_numbers_stay(tmp_path, capsys):
    cells = ["=1+1", "@x", "-1+1", "{=A1}", "-2.5", "+44 20", "-"]
    frame = pl.DataFrame({"=name": cells})
    write_table([frame], "-")
    expected = ["'=name", "'=1+1", "'@x", "'-1+1", *cells[3:]]
    assert capsys.readouterr().out.splitlines() == expected
    write_table([frame], tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [
        (c, "s") for c in ["=name", *cells]
    ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy", ".xlsx"])
def test_a_failure_keeps_the_previous_file(tmp_path, suffix):
    def generate_frames():
        yield FRAME
        raise InputError("stop")

    (path := tmp_path / f"out{suffix}").write_text("before")
    with pytest.raises(InputError, match="stop"):
        write_table(generate_frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


def test_text_too_long_for_a_cell_is_rejected_not_truncated(tmp_path):
    frame = pl.DataFrame({"note": ["x" * 32_768], "x": [1.5]})
    with pytest.raises(InputError, match=r'"note" .* 32,767'):
        write_table([frame], tmp_path / "out.xlsx")


def test_an_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table([FRAME], tmp_path / "out.docx")


def test_dates_and_booleans_are_typed_in_a_sheet(tmp_path):
    frame = pl.DataFrame(
        {
            "day": ["2024-01-09", "2024-01-09 14:30:05", None],
            "paid": ["true", None, "false"],
            "too early": ["1850-01-09", "2024-01-09", None],
            "no day": ["2024-02-31", "2024-01-09", None],
        }
    )
    write_table([frame], path := tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(path).active.values)
    assert rows[1] == (datetime(2024, 1, 9), True, "1850-01-09", "2024-02-31")
    assert next(read_text_rows(path)).equals(frame)


FULL_DISK_SCRIPT = """
import errno, gc, os, resource, numpy as np, polars as pl, xlsxwriter
from lsa.tables.writer import write_table
frame = pl.DataFrame(np.random.default_rng(0).normal(size=(500, 8)))
for max_bytes in 300, 10_000, 25_000:
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))
    for suffix in "csv", "csv.gz", "npy", "xlsx", "parquet":
        try:
            write_table([frame] * 4, f"out.{suffix}")
        except OSError as error:
            print(errno.errorcode[error.errno])
        gc.collect()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size")
def test_exhausted_file_space_raises_one_os_error_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr) == (["EFBIG"] * 15, "")
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".csv", ".npy", ".xlsx", ".parquet"])
def test_full_device_is_reported_in_one_line(cli, tmp_path, suffix):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2\n4,1\n3,7\n")
    (tmp_path / f"out{suffix}").symlink_to("/dev/full")
    outcome = cli("reduce", "t.csv", "-o", f"out{suffix}")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert "No space left on device" in outcome.err


def test_sheet_larger_than_the_zip_limit_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10_000)
    write_table([FRAME] * 200, path := tmp_path / "out.xlsx")
    assert pl.concat(read_text_rows(path))["code"].to_list() == FRAME["code"].to_list() * 200
