import csv
import gzip
import io
import json
import os
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from merf_lite.errors import MerfError
from merf_lite.tasks import readers
from merf_lite.tasks.readers import limits, read_rows
from tests.helpers import SHARED_DATA

COLUMNS = ("question", "answer")
TABLE = [
    ("Bond's number, in a café?", "007"),
    ('Two lines;\nand a "quote" for 5 €', "12345678901234567890123"),
    ("What is missing?", "NA"),
]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in TABLE]


def as_csv(rows=(COLUMNS, *TABLE), delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


CSV = as_csv()
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table_of(path):
    return [(row.text("question"), row.text("answer")) for row in read_rows(path, COLUMNS)]


def saved(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends(tmp_path, encoding, line_end):
    for name, text in {"a.csv": CSV, "a.jsonl": JSONL, "a.json": json.dumps(RECORDS, indent=2)}.items():
        assert table_of(saved(tmp_path, name, text.replace("\n", line_end).encode(encoding))) == TABLE


def test_a_guessed_encoding_is_reported(tmp_path):
    notices, text = [], "question,answer\nIle nóg ma pająk?,sześć\nCo świeci nocą?,księżyc\n"
    for encoding in ("utf-8", "utf-16", "cp1250"):
        rows = read_rows(saved(tmp_path, "a.csv", text.encode(encoding)), notice=notices.append)
        assert [row["answer"] for row in rows] == ["sześć", "księżyc"]
    assert len(notices) == 1 and "cp1250" in notices[0]


TEXTS = {
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "tabs.csv": as_csv(delimiter="\t"),
    "commas.tsv": CSV,
    "bars.txt": as_csv(delimiter="|"),
    "hint.csv": "sep=;\n" + as_csv(delimiter=";"),
    "header.CSV": as_csv([(" Question", "ANSWER "), *TABLE]),
    "title.csv": "Quiz night, round one, final\nExported today\n\n" + CSV,
    "title_names_a_column.csv": "Question,\n,\n" + CSV,
    "empty_rows.csv": as_csv([(), COLUMNS, ("", ""), TABLE[0], (), (" ",), *TABLE[1:], ("", "")]),
    "empty_columns.csv": as_csv([("", *row, "", "") for row in (COLUMNS, *TABLE)]),
    "index.csv": as_csv([("", *COLUMNS), *((number, *row) for number, row in enumerate(TABLE))]),
    "joined.csv": as_csv([COLUMNS, TABLE[0]]) + "\ufeff" + as_csv([COLUMNS, *TABLE[1:]]) + "\x1a",
    "spaced.csv": CSV.replace(",007", ', "007"').rstrip(),
    "unseen.csv": CSV.replace("NA", "\x1b[32mNA\x1b[0m\0").replace("What is", "\u200bWhat\u00a0is"),
    "lines.json": JSONL,
    "lines": "\n" + JSONL.replace("\n{", "\n\n{"),
    "array.jsonl": json.dumps(RECORDS),
    "pretty.jsonl": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "by_id.json": json.dumps(dict(enumerate(RECORDS))),
    "columns.json": json.dumps({name: [record[name] for record in RECORDS] for name in COLUMNS}),
    "pandas.json": json.dumps({name: {i: record[name] for i, record in enumerate(RECORDS)} for name in COLUMNS}),
    "split.json": json.dumps({"columns": COLUMNS, "index": [0, 1, 2], "data": TABLE}),
    "numbers.jsonl": JSONL.replace('"12345678901234567890123"', "12345678901234567890123"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    assert table_of(saved(tmp_path, name, TEXTS[name])) == TABLE


def test_json_numbers_keep_their_digits(tmp_path):
    path = saved(tmp_path, "a.json", '[{"answer": 1.10}, {"answer": 27.0}, {"answer": 0.12345678901234567890123}]')
    assert [answer for _, answer in table_of(path)] == ["1.10", "27", "0.12345678901234567890123"]


def test_quotation_marks_in_an_unquoted_tsv_are_text(tmp_path):
    path = saved(tmp_path, "a.tsv", 'question\tanswer\n"Hamlet" is by?\tShakespeare\nA 5" nail\t"\n')
    assert table_of(path) == [('"Hamlet" is by?', "Shakespeare"), ('A 5" nail', '"')]


def test_parquet(tmp_path):
    records = [{"Question": question, "Answer": answer} for question, answer in [*TABLE, (None, None)]]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "misnamed.csv")
    assert table_of(tmp_path / "misnamed.csv") == TABLE


def test_a_workbook_with_a_cover_and_a_title(tmp_path):
    workbook(tmp_path / "a.xlsx", Cover=[["Read me"]], Quiz=[["My quiz"], [], ["Question", "Answer"], [], *TABLE])
    assert table_of(tmp_path / "a.xlsx") == TABLE
    assert next(read_rows(tmp_path / "a.xlsx", COLUMNS)).where.endswith("a.xlsx, sheet 'Quiz', row 5")


def test_a_workbook_s_numbers_read_as_they_show(tmp_path):
    book = workbook(tmp_path / "a.xlsx", Quiz=[COLUMNS, *(("q", value) for value in (7, 0.25, 0.1 + 0.2, 3.0, 1.5e22))])
    book["Quiz"]["B2"].number_format, book["Quiz"]["B3"].number_format = "000", "0%"
    book.save(tmp_path / "a.xlsx")
    assert [answer for _, answer in table_of(tmp_path / "a.xlsx")] == ["007", "25%", "0.3", "3", "1.5e+22"]


cell = st.text("ab,;|\t\"'\n é0", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_table_survives(tmp_path_factory, rows, delimiter):
    path = saved(tmp_path_factory.getbasetemp(), "any.csv", as_csv([COLUMNS, *rows], delimiter))
    assert table_of(path) == rows


@given(st.binary(max_size=40) | st.text('{}[]":,\n1a', max_size=30).map(str.encode), st.sampled_from([".csv", ".json"]))
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, content, suffix):
    path = saved(tmp_path_factory.getbasetemp(), f"any{suffix}", content)
    try:
        assert table_of(path)
    except MerfError as error:
        assert str(path) in str(error)


BAD = {
    "empty.csv": ("", "holds no rows"),
    "header.csv": ("question,answer\n", "holds no rows"),
    "comma.csv": ("question,answer\na,1\nb, or c,2\n", "row 3: it has 3 fields, but the header has 2"),
    "unnamed.csv": ("question,answer,\nb, or c,2\n", "row 2: it has 3 fields, but the header has 2"),
    "comma.json": ('[{"a": 1},\n]', "line 2: .*Remove the comma"),
    "comment.jsonl": ("// mine\n" + JSONL, "line 1: .*Remove the comment"),
    "quote.csv": ('question,answer\na,1\n"b,2\nc,3\n', "row 3: a quoted field does not end"),
    "twice.csv": ("question,answer,Answer\na,1,2\n", "row 1: two columns are named 'answer'"),
    "mixed.csv": ("question,answer\né,1\n".encode() + "é,2\n".encode("cp1252"), "line 3: .*mixed"),
    "cut.jsonl": (JSONL[:-5], "line 3: it is not valid JSON"),
    "latex.jsonl": (JSONL + '{"question": "\\sqrt"}', "line 4: .*backslash twice"),
    "strings.json": ('["a", "b"]', "item 1: it is not an object"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "digits.jsonl": (JSONL + '{"answer": ' + "1" * 5000 + "}", "line 4: .*thousands of digits"),
    "cut.parquet": (b"PAR1\0\0", "damaged Parquet"),
    "cut.xlsx": (b"PK\x03\x04\0\0", "not an Excel workbook"),
    "old.xls": (b"\xd0\xcf\x11\xe0\0", "Save it as .xlsx"),
    "a.csv.gz": (gzip.compress(b"a"), "Unpack it"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "picture.csv": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
    "field.csv": (f"question,answer\n{'a' * 4_000_001},1", "row 2: a field is over the limit of 4,000,000"),
    "field.jsonl": (JSONL + json.dumps({"answer": "a" * 4_000_001}), "line 4: 'answer' is over the limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name):
    content, message = BAD[name]
    with pytest.raises(MerfError, match=f"{name}.*{message}"):
        table_of(saved(tmp_path, name, content))


@pytest.mark.skipif(os.name != "posix", reason="pipes have no path here")
def test_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, JSONL.encode())
    os.close(writing)
    assert table_of(f"/dev/fd/{reading}") == TABLE
    os.close(reading)


def test_what_is_no_file(tmp_path):
    with pytest.raises(MerfError, match="is a web address"):
        table_of("https://example.com/a.csv")
    with pytest.raises(MerfError, match="No such file"):
        table_of("data/missing.csv")
    with pytest.raises(MerfError, match="is a folder"):
        table_of(tmp_path)


def test_limits_on_size_and_rows(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(MerfError, match="over the limit of 1,024 MB"):
        table_of(tmp_path / "huge.csv")

    monkeypatch.setattr(readers.workbook, "MAX_DOCUMENT_BYTES", limits.MB)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"a" * 2 * limits.MB)
    with pytest.raises(MerfError, match="unpacked, holds 2 MB"):
        table_of(tmp_path / "packed.xlsx")

    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(MerfError, match="over the limit of 2 rows"):
        table_of(saved(tmp_path, "a.csv", CSV))


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data files are absent")
def test_every_public_file_reads_whole():
    for path in SHARED_DATA.glob("*/*"):
        is_parquet = path.suffix == ".parquet"
        count = pyarrow.parquet.read_metadata(path).num_rows if is_parquet else len(path.read_bytes().splitlines())
        assert sum(1 for _ in read_rows(path)) == count
