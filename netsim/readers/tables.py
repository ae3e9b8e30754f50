"""The one reader of tables: finds the header below any title, and keeps every cell as text until it is asked for."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from netsim.core.errors import InputError, listing, suggest, within
from netsim.core.ids import spelt
from netsim.core.text import as_cell
from netsim.readers.rows import SAMPLE, SHEET_ERROR, WORKBOOKS, Row, Rows, read_text, sheet_rows, text_rows
from netsim.readers.values import GAPS, date_readings, is_number, readings

TOP = 20  # rows among which the header must be
TOTAL = re.compile(
    r"(?i)\b((sub)?totals?|sum|all|overall|summe|(ins)?gesamt|tota(le|al)|somme|suma|итого)\b|[合总][计計]"
)

_NOT_AN_ID = {
    r"": "is empty. Fill it in, or delete the row.",
    rf"[-?]+|{SHEET_ERROR}": "is not an id. Correct it, or delete the row.",
    r"(?i:(grand )?totals?:?)": "looks like a row of totals. Delete the row, or choose another id.",
    r"(?s:.*[\x00-\x1f\x7f-\x9f].*)": "holds a control character. Take it out, or save the file as UTF-8.",
    r"\d[.,]?\d*[eE]\+\d+": "is an id in exponent form. Write all its digits.",
}


def fold(name: str) -> str:
    """Return the form in which column names are compared: without capitals, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", spelt(name)).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a file, as text. Columns are addressed by position; `find` and `column` turn names into positions."""

    path: Path
    names: Row  # empty if the file has no header
    cells: np.ndarray  # (rows, columns) of str
    lines: np.ndarray  # (rows,): where each row starts in the file, from 1
    separator: str  # empty for a workbook
    notes: list[str]  # what the user should be told about the reading
    mark: str = ""  # the decimal mark, if the caller knows it

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def find(self, *names: str) -> int | None:
        """Return the position of the first of `names` that the header has, or None."""
        for name in names:
            found = [i for i, own in enumerate(self.names) if own == name]
            found = found or [i for i, own in enumerate(self.names) if fold(own) == fold(name)]
            if len(found) > 1:
                raise InputError(f"{self.path}: {len(found)} columns are called {name!r}. Give each its own name.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> int:
        """Return the position of a column that must be there."""
        position = self.find(name)
        if position is None:
            raise InputError(f"{self.path}: no column is called {name!r}. {suggest(name, self.names)}")
        return position

    def error(self, row: int, column: int, problem: str) -> InputError:
        """Word a problem with one cell, as in "f.csv: line 3, column x: 'abc' <problem>"."""
        name = self.names[column] if self.names and self.names[column] else column + 1
        return InputError(
            f"{self.path}: line {self.lines[row]}, column {name}: {self.cells[row, column]!r:.60} {problem}"
        )

    def without(self, rows: np.ndarray, what: str) -> "Table":
        """Return the table without the rows that are marked, and with a note that says what they are."""
        if not rows.any():
            return self
        note = f"{self.path.name}: left out line {listing(self.lines[rows])}, which holds {what}."
        return replace(self, cells=self.cells[~rows], lines=self.lines[~rows], notes=[*self.notes, note])

    def without_totals(self) -> "Table":
        """Leave out a last row that is called a total, and holds the sum of a column."""
        if len(self.cells) > 2 and any(TOTAL.search(cell) and cell not in self.cells[:-1] for cell in self.cells[-1]):
            for *others, last in self.cells.T:
                for mark, total in readings(last).items():
                    if total and np.isclose(sum(readings(text).get(mark, 0) for text in others), total, rtol=1e-4):
                        return self.without(self.lines == self.lines[-1], "totals")
        return self

    def ids(self, column: int) -> np.ndarray:
        """Return a column as text, so that 007 and NA stay what they are. No cell may be empty."""
        codes, distinct = pd.factorize(self.cells[:, column])
        ids = [spelt(text[1:] if text[:1] == "'" and as_cell(text[1:]) == text else text) for text in distinct]
        # Unless ids such as 1.5 are in use, 12.0 and 1.20e+01 are a 12 that went through floating point.
        if not any(re.fullmatch(r"\d+\.\d*[1-9]\d*", text) for text in ids if "." in text):
            ids = [_whole(text) if "." in text or "+" in text else text for text in ids]
        if (text := next(filter(re.compile("|".join(_NOT_AN_ID)).fullmatch, ids), None)) is not None:
            problem = next(problem for pattern, problem in _NOT_AN_ID.items() if re.fullmatch(pattern, text))
            raise self.error(int((codes == ids.index(text)).argmax()), column, problem)
        return np.array(ids, dtype=object)[codes]

    def numbers(self, column: int, missing: Collection[str] = (), cure: str = "Correct it.") -> np.ndarray:
        """Return a column as finite floats, with NaN for the marks in `missing`. `cure` ends the message for others."""
        codes, distinct = pd.factorize(self.cells[:, column])
        values, doubts, shown = np.full(len(distinct), np.nan), {}, set[str]()
        for code, text in enumerate(distinct):
            if text in missing:
                continue
            if not (ways := readings(text)) or np.inf in (found := set(map(abs, ways.values()))):
                raise self.error(int((codes == code).argmax()), column, f"is not a number. {cure}")
            values[code] = next(iter(ways.values()))
            if len(found) > 1:
                doubts[code] = ways
            elif len(ways) == 1:
                shown.update(ways)
        for code, ways in doubts.items():
            if not (mark := self._decimal_mark("." if "." in distinct[code] else ",", shown)):
                decimal, whole = sorted(ways.values(), key=abs)
                problem = f"could be {whole:.0f} or {decimal:.3f}. Save it without thousands "
                problem += f"separators; if this is a decimal, write {distinct[code]}0."
                raise self.error(int((codes == code).argmax()), column, problem)
            values[code] = ways[mark]
        # A mark such as -999 also stands for -999.0.
        values[np.isin(values, [next(iter(ways.values())) for ways in map(readings, missing) if ways])] = np.nan
        return values[codes]

    def _decimal_mark(self, used: str, shown: set[str]) -> str | None:
        """Settle 13,295 or 1.234 by the marks `shown` in its column, or else by the other columns and the separator."""
        if self.mark:
            return self.mark
        if not shown:
            shown = self._marks or ({"."} if used == "." and self.separator not in (";", "") else set())
            if shown != {used} and used + self.separator in (".,", ",;"):  # such files do not write thousands so
                return None
        return next(iter(shown)) if len(shown) == 1 else None

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that are beyond doubt anywhere in the table."""
        found = (readings(text) for text in set(self.cells.flat) if max(text.count("."), text.count(",")) == 1)
        return {mark for ways in found if len(ways) == 1 for mark in ways}

    def dates(self, column: int, cure: str) -> np.ndarray:
        """Return a column of dates as seconds since 1970, in UTC unless they name a zone."""
        codes, distinct = pd.factorize(self.cells[:, column])
        ways = sorted((way.to_numpy()[codes] for way in date_readings(pd.Series(distinct))), key=_faults)
        if _faults(ways[0]):
            raise self.error(int(np.isnan(ways[0]).argmax()), column, f"is not a date. {cure}")
        if not _faults(ways[-1]) and (differ := ways[0] != ways[-1]).any():
            raise self.error(int(differ.argmax()), column, f"could start with the day or the month. {cure}")
        return ways[0]


def _faults(values: np.ndarray) -> int:
    return int(np.isnan(values).sum())


def _whole(text: str) -> str:
    """Return 12 for 12.0 or 1.20e+01, and 100000 for R's 1e+05. In a spreadsheet's 1.2E+11, digits are lost."""
    if re.fullmatch(r"-?\d+\.0+", text):
        return text.partition(".")[0]
    form = re.fullmatch(r"\d\.?(\d*)[eE]\+(0\d|1[0-4])", text)
    exact = form and (int(form[2]) <= len(form[1]) or text[1] == "e") and float(text).is_integer()
    return str(int(float(text))) if exact else text


def read_table(path: Path, known: Collection[str] = (), *, headed: bool = False, sheet: str | None = None) -> Table:
    """Read delimited text or a sheet of a workbook.

    `known` lists column names that the caller understands: a row near the top with two of them is the header.
    A `headed` file must have a header, and may have no rows. Any other has one if its first row is unlike the rest.
    """
    with within(path):
        comments: Rows = {}
        if path.suffix.lower() in WORKBOOKS:
            by_line, separator = sheet_rows(path, sheet), ""
        else:
            by_line, comments, separator = text_rows(read_text(path))
        if by_line and by_line[max(by_line)] == ("EOF",):
            del by_line[max(by_line)]
        if not by_line:
            raise InputError("the file has no rows. Check that it was saved whole.")
        rows, lines, folded = list(by_line.values()), list(by_line), set(map(fold, known))
        width = Counter(_length(row) for row in reversed(rows[:SAMPLE])).most_common(1)[0][0]
        if not any(_names_columns(row, folded) for row in rows[:TOP]):
            for line in sorted((line for line in comments if line < lines[0]), reverse=True):
                first, *others = comments[line]
                header = (first.lstrip('# "'), *others) if first.strip("#") or separator != " " else tuple(others)
                sentence = separator == " " and "to" in header and "from" not in header
                if len(header) == len(rows[0]) and _names_columns(header, folded) and not sentence:
                    rows, lines, _ = [header, *rows], [line, *lines], comments.pop(line)
                    break
        start, has_header = _start(rows, lines, width, folded, headed)
        names = rows[start][: _length(rows[start])] if has_header else ()
        width = len(names) or width
        # Files that were joined end to end repeat their header.
        kept = [i for i in range(start, len(rows)) if rows[i][:width] != names]
        if not kept and not headed:
            raise InputError(f"there are no rows below the header on line {lines[start]}.")
        for i in kept:
            if len(rows[i]) != width and (len(rows[i]) < width or any(rows[i][width:])):
                raise InputError(
                    f"line {lines[i]} has {_length(rows[i])} value(s) ({listing(map(repr, rows[i]), 4):.100}) where "
                    f"the table has {width} columns. Give every row one value for each column, quote a value "
                    "that holds the separator, and start a remark with '# '."
                )
        cells = np.array([rows[i][:width] for i in kept], dtype=object).reshape(-1, width)
        table = Table(path, names, cells, np.array(lines)[kept], separator, [])
        _refuse_hidden_rows(table, {line: row for line, row in comments.items() if not names or line > lines[start]})
    for _ in range(2 * has_header):  # loggers write a row of units, and one of how each value was taken
        if _starts_with_units(table.cells[:SAMPLE], headed):
            table = table.without(table.lines == table.lines[0], "units, or no number")
    return table


def _length(row: Row) -> int:
    """Count a row's cells, without the empty ones at its end."""
    return max(i for i, cell in enumerate(row) if cell) + 1


def _names_columns(row: Row, known: set[str]) -> bool:
    return sum(fold(cell) in known for cell in row) >= (1 if len(known) == 1 else 2)


def _start(rows: list[Row], lines: list[int], width: int, known: set[str], headed: bool) -> tuple[int, bool]:
    """Return the row at which the table starts, below any title, and whether that row is a header."""

    def is_data(row: Row) -> bool:
        """Ids come up again in other rows; the words of a title or a header do not."""
        words = {cell for cell in row if cell and not is_number(cell)}
        return not words or any(not words.isdisjoint(other) and other != row for other in rows)

    for i, row in enumerate(rows[:TOP]):
        # A node may be called source, and `u v` may be an edge.
        could_be_ids = all(len(cell) == 1 for cell in row if fold(cell) in known)
        fits = _names_columns(row, known) and (len(known) > 1 or len(row) >= width)
        if fits and (headed or not any(map(is_data, rows[: i + could_be_ids]))):
            return i, True

    def is_title(row: Row) -> bool:
        return _length(row) < width or (_length(row) > width and len(row) != len(rows[-1]))

    start = next((i for i, row in enumerate(rows[:TOP]) if not is_title(row)), 0)
    first, below = rows[start], rows[start + 1 : SAMPLE]
    if any(map(is_number, first)) and start and _length(rows[start - 1]) > 1 and lines[start - 1] + 1 == lines[start]:
        # What stands right above the numbers may be a header or a row with values missing: do not drop it.
        return start - 1, not is_data(rows[start - 1])
    if headed or (width > 2 and first[:width] == ("", *map(str, range(width - 1)))):  # as pandas heads columns
        return start, True
    numeric = [i for i in range(width) if 2 * sum(len(r) > i and is_number(r[i]) for r in below) > len(below)]
    unlike = tuple(first[i] for i in numeric if not is_number(first[i])) if numeric else first
    if is_data(first) or not any(unlike) or not below:
        return next((i for i in range(start) if is_data(rows[i])), start), False
    if numeric and not any(map(is_number, first)):
        return start, True
    raise InputError(
        f"line {lines[start]} ({listing(first, 4):.100}) could be a header or a row of data. "
        "Start the table with a header of the names in the manual, such as source, target or node, group."
    )


def _starts_with_units(cells: np.ndarray, headed: bool) -> bool:
    """Say whether the first row has no number, but words above numbers, and no id that comes up again."""
    if len(cells) < 2 or any(map(is_number, cells[0])):
        return False
    words = [(top, rest) for top, *rest in cells.T if top not in GAPS]
    units = {top for top, rest in words if any(map(is_number, rest))}
    if not headed:  # a row with an id may be a link
        return bool(units) and all(any(map(is_number, rest)) for _, rest in words) and "" in cells[0]
    return len(units) >= (1 if {"", "-"} & set(cells[0]) else 2) and not any(top in rest[1:] for top, rest in words)


def _refuse_hidden_rows(table: Table, comments: Rows) -> None:
    """Refuse a line such as `#2,3,4` that could be a row, and would be lost as a comment."""
    suspects = {n: row for n, row in comments.items() if re.match(r"#[^\s#]", row[0]) and len(row) >= table.width > 1}
    values = set(table.cells.flat) - {""} if suspects else set()
    for line, row in suspects.items():
        inside = table.separator != " " and (table.names or line > table.lines[0])
        if inside or (len(row) == table.width and any(cell in values or cell[:1] == "#" for cell in row[1:])):
            raise InputError(
                f"line {line}: {table.separator.join(row)!r:.60} could be a comment or a row. "
                "Put a space after the # of a comment, or quotes round a value that starts with #."
            )
