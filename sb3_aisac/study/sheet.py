"""CSV files that pass through a spreadsheet. A sheet is a frame of text cells, indexed by line number."""

import io
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from sb3_aisac.saving.files import atomic_write
from sb3_aisac.study.errors import StudyError

# What a spreadsheet might take for a formula, a number, a truth value or a date.
_NOT_PLAIN_TEXT = re.compile(r"(?!\{)[\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d", re.I)
_NUMBER = r"(?i)([-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)|nan)?"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def _protected(cell: str) -> str:
    return f"'{cell}" if _NOT_PLAIN_TEXT.match(cell) else cell


def _unprotected(cell: str) -> str:
    return cell[1:] if cell == _protected(cell[1:]) else cell


def read_sheet(path: Path, known: Collection[str]) -> tuple[pd.DataFrame, str]:
    """The rows that are not empty, and the file's separator. Headings in ``known`` may have any case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        separator = max(",;\t", key=text.partition("\n")[0].count)
        cells = pd.read_csv(io.StringIO(text), sep=separator, header=None, dtype=str, na_filter=False, skip_blank_lines=False)
    except UnicodeDecodeError as error:
        raise StudyError("It is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise StudyError(f"It must be a table with a heading for each column on line 1: {str(error).strip()}") from error
    cells = cells.apply(lambda column: column.str.strip().map(_unprotected)).set_axis(cells.index + 1)
    headings = [heading.lower() if heading.lower() in known else heading for heading in cells.iloc[0]]
    if repeated := [name for name in known if headings.count(name) > 1]:
        raise StudyError(f"It has two columns named {repeated[0]!r}. Rename or delete one.")
    rows = cells.iloc[1:].set_axis(headings, axis="columns")
    return rows[(rows != "").any(axis="columns")], separator


def refuse_cells(cells: pd.Series, problem: str) -> None:
    """Name the first of these cells, if there are any. They are indexed by line and column."""
    for (line, column), text in cells.items():
        raise StudyError(f"On line {line}, {column} is {repr(text) if text else 'empty'}, {problem}.")


def with_decimal_points(numbers: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Semicolons go with decimal commas, and other separators with points, unless the numbers prove otherwise."""
    numbers = numbers.replace("\N{MINUS SIGN}", "-", regex=True)
    cells = numbers.stack()
    refuse_cells(cells[~cells.str.fullmatch(_NUMBER)], "which is not a plain number. Save it with no number format")
    usual, other = ",." if separator == ";" else ".,"
    unusual = cells[cells.str.contains(other, regex=False)]
    if cells.str.contains(usual, regex=False).any() or unusual.str.fullmatch(_MAYBE_THOUSANDS).all():
        problem = f"where {other!r} may mark decimals or thousands. Mark decimals with {usual!r}, and thousands with nothing"
        refuse_cells(unusual, problem)
    return numbers.apply(lambda column: column.str.replace(",", "."))


def write_sheet(rows: pd.DataFrame, path: Path, numeric: Collection[str]) -> None:
    """Text that a spreadsheet would change gets a leading apostrophe, which ``read_sheet`` removes."""
    cells = rows.apply(lambda column: column.replace("-inf", "'-inf") if column.name in numeric else column.map(_protected))
    with atomic_write(path) as file:
        file.write(cells.rename(columns=_protected).to_csv(index=False, lineterminator="\n").encode())
