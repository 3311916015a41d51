"""Reading the text files that people bring."""

import unicodedata
from pathlib import Path

from rltorch.errors import UserError

MAX_BYTES = 2**30


def read_text(path: Path, key: str) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{key}: {path} is larger than the limit of 1 GiB.")
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{key}: cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(
            f"{key}: {path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        ) from None
