"""The texts that a model is asked about."""

from collections.abc import Sequence
from pathlib import Path

from headrace.errors import user_line
from headrace.models.data.tables import find_header, read_rows, require_width, title, used_columns, usual_width
from headrace.models.data.text import TABLE_SUFFIXES, is_json, read_lines


def texts_in(
    given: Path | str, titles: Sequence[str], encoding: str, trained_on: str = "", asked: str = ""
) -> list[str]:
    """A text itself, the lines of a file, or one column of a table.

    That is the `asked` one; or else one with a usual title, or the one that the model was `trained_on`.
    """
    if isinstance(given, str):
        if not given.strip():
            raise user_line().error("the input is empty")
        return [given.strip()]
    if given.suffix.lower() not in TABLE_SUFFIXES and not asked:
        return list(filter(None, read_lines(given, encoding)))
    rows, chosen = read_rows(given, encoding), title((asked or trained_on).strip())
    names = [chosen] if asked and not chosen.isdecimal() else [chosen] * (not chosen.isdecimal()) + list(titles)
    header = find_header(rows, [list(filter(None, names))])
    width = usual_width(rows) if header is None else len(rows[header[0]].cells)
    if chosen.isdecimal() and (asked or header is None) and width > 1:
        columns = [int(chosen) - 1]
    else:
        columns = header[1] if header else [] if asked and not chosen.isdecimal() else used_columns(rows, width)
    if len(columns) != 1 or not 0 <= (column := columns[0]) < width:
        hint = "name it with --columns, or give a .txt file with a text on each line"
        raise rows[0].origin.error(f"cannot find the column {chosen or titles[0]}", hint)
    require_width(rows := rows[header[0] + 1 :] if header else rows[is_json(given) :], width)
    for row in (row for row in rows if not row.cells[column]):
        raise row.origin.error(f"the {titles[0]} is empty")
    return [row.cells[column] for row in rows]
