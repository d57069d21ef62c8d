"""Which encoding a user's text file is in. Valid UTF-8 is taken as it is, and chardet identifies the rest."""

import re
from contextlib import suppress
from typing import BinaryIO

from merf_lite.errors import MerfError

SAVE_AS_UTF8 = "Save it as UTF-8 (in Excel, as 'CSV UTF-8')."

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# What Excel and Notepad write. Each further candidate is one more way to misread a short file.
_CODE_PAGES = ("cp1250", "cp1252", "cp1254", "cp932", "cp949", "gbk", "big5")
# Cyrillic, Greek, Hebrew and Arabic. Their words are runs of high bytes, so a lone `é` or `÷` is none of them.
_OTHER_ALPHABETS = ("cp1251", "cp1253", "cp1255", "cp1256")
_SAMPLE_BYTES = 256 * 1024
# Bytes of ASCII kept on each side of other text. Whole rows of English would drown a few Polish or Russian words.
_CONTEXT = 16
_PASSAGE = re.compile(rb"(?:.{0,%d}[\x80-\xff])+.{0,%d}" % (_CONTEXT, _CONTEXT))


def detect_encoding(file: BinaryIO, name: str) -> str:
    """The codec for a whole file. `name` is the file as a message should call it."""
    start = file.read(4096)
    # UTF-16 without a byte order mark can be valid UTF-8 too.
    if b"\0" in start and (wide := _best_guess(start) or "").startswith(("utf-16", "utf-32")):
        return wide
    file.seek(0)
    if not (sample := _sample_unless_utf8(file, name)):
        return "utf-8-sig"
    if encoding := _best_guess(start if b"\0" in start else sample):
        return encoding
    raise MerfError(f"{name} is not a text file. Is it the right file? {SAVE_AS_UTF8}")


def _sample_unless_utf8(file: BinaryIO, name: str) -> bytes:
    """The first passages that are not ASCII, however late they come. Empty for valid UTF-8."""
    has_utf8 = False
    for number, line in enumerate(file, 1):
        try:
            has_utf8 |= not line.decode().isascii()
        except UnicodeDecodeError as error:
            if has_utf8 or not line[: error.start].isascii():
                raise MerfError(f"{name}, line {number}: the text is in mixed encodings. {SAVE_AS_UTF8}") from None
            window = line[max(error.start - _CONTEXT, 0) : error.start + _SAMPLE_BYTES]
            window += file.read(max(_SAMPLE_BYTES - len(window), 0))
            return b"\n".join(_PASSAGE.findall(window))
    return b""


def _best_guess(sample: bytes) -> str | None:
    import chardet  # Slow to import, and UTF-8 does not need it.

    candidates = _UNICODE + _CODE_PAGES + (_OTHER_ALPHABETS if re.search(rb"[\x80-\xff]{2}", sample) else ())
    guesses = chardet.detect_all(sample, ignore_threshold=True, compat_names=False, include_encodings=candidates)
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses}
    with suppress(UnicodeDecodeError):
        sample.decode("cp1252")
        # A few accents are weak evidence. Unless another code page must win clearly, `lunedì` is read as Czech.
        scores["cp1252"] = 1.5 * scores.get("cp1252", 0) + 0.02
    return max(scores, key=scores.__getitem__)
