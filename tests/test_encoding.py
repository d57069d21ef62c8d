# ruff: noqa: RUF001
import io

import pytest

from merf_lite.encoding import detect_encoding
from merf_lite.errors import MerfError
from merf_lite.files import read_text
from tests.helpers import python

TEXTS = [
    ("cp1250", "Ile nóg ma pająk?,sześć\nCo świeci nocą?,księżyc"),
    ("cp1250", "Kolik je tři a čtyři?,sedm"),
    ("cp1254", "Türkiye'nin başkenti neresidir?,Ankara\nBeş artı altı kaçtır?,on bir"),
    ("cp932", "日本の首都はどこですか,東京"),
    ("cp1251", "Кто ты?,Кот"),
    ("cp1253", "Ποια είναι η πρωτεύουσα;,Αθήνα"),
    ("gbk", "中国的首都是哪里,北京"),
    ("cp949", "한국의 수도는 어디입니까,서울"),
    ("cp1252", "Qual è la città più grande?,Roma"),
    ("cp1252", "Hvor mange æbler har Søren?,tre"),
    ("cp1252", "¿Dónde está el río?,España"),
    ("cp1252", "It costs £5,yes"),
    ("cp1252", "What is 12 ÷ 4?,3"),
    ("cp1252", "Café × 2,4"),
    ("cp1252", "Where?,café"),
]


def decoded(data):
    return data.decode(detect_encoding(io.BytesIO(data), "a.csv"))


@pytest.mark.parametrize("english_rows", [0, 20_000])
@pytest.mark.parametrize(("code_page", "rows"), TEXTS)
def test_text_reads_back_however_late_its_first_accent_comes(code_page, rows, english_rows):
    text = "question,answer\n" + "What is two plus two?,4\n" * english_rows + rows
    for encoding in (code_page, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert decoded(text.encode(encoding)) == text, encoding


@pytest.mark.parametrize("text", ["", "é", "a,1\n\x1a", "\x1b[32ma\x1b[0m,1\0", '<meta charset="koi8-r">é', "+ADw-"])
def test_valid_utf8_is_never_taken_for_anything_else(text):
    assert decoded(text.encode()) == text


def test_utf8_does_not_wait_for_chardet():
    code = "import sys, merf_lite.preset as p; p.list_presets(); print('chardet' in sys.modules)"
    assert python("-c", code).stdout.strip() == "False"


def test_settings_files_are_read_like_data_files(tmp_path):
    path = tmp_path / "rules.txt"
    path.write_bytes("Odpowiedź umieść na końcu.\r\n".encode("cp1250"))
    assert read_text(path, "template") == "Odpowiedź umieść na końcu.\n"
    for data, cause in (
        ("é\n".encode() + b"\xe9\n", "line 2.*mixed"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text"),
    ):
        path.write_bytes(data)
        with pytest.raises(MerfError, match=f"rules.txt.*{cause}.*UTF-8"):
            read_text(path, "template")
