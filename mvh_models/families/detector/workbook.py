"""The cells of a small XLSX file, which is a ZIP archive of XML."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from mvh_models.errors import UserError
from mvh_models.io.arrays import reading
from mvh_models.io.tables import MAX_BYTES


def _part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise UserError(f"{archive.filename} unpacks to over {MAX_BYTES // 10**6} MB, too large for such a table.")
    try:
        return ElementTree.fromstring(archive.read(name))
    except ElementTree.ParseError as error:
        raise ValueError(f"{name} is damaged") from error


def _text(element: ElementTree.Element) -> str:
    return "".join(part.text or "" for part in (*element.findall(".//{*}t"), *element.findall("{*}v")))


def read_cells(path: Path) -> list[str]:
    """Of every sheet, row by row."""
    with reading(path), zipfile.ZipFile(path) as archive:
        names, strings = archive.namelist(), "xl/sharedStrings.xml"
        shared = [_text(item) for item in _part(archive, strings)] if strings in names else []
        sheets = [_part(archive, name) for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
        cells = [cell for sheet in sheets for cell in sheet.findall(".//{*}c") if _text(cell)]
        return [shared[int(_text(cell))] if cell.get("t") == "s" else _text(cell) for cell in cells]
