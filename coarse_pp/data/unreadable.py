"""What to tell the user about cells that are not numbers or ranges."""

import re

from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.spellings import flag_meaning, is_no_answer, normalise

LIKE_A_DATE = re.compile(
    r".*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b.*|\d+([-/])\d+\2\d+.*"
)
_TITRE = re.compile(r"[<>= ]*1 ?(?:: ?[0-9][0-9,]*|/ ?[1-9][0-9]+)")
_COMBINATION = re.compile(r"[<>= ]*[0-9.,]+ ?/ ?[0-9.,]+(?: ?[a-z]+/[a-z]+)?")


def refuse_unreadable(cells: DistinctCells, unread: list[int]) -> None:
    """Refuse the cells that share the first one's fault, with advice that loses no bound."""
    name = str(cells.column.name)
    name = name if name.isidentifier() else "column" if name == "the column" else f"`{name}`"
    faults = {at: _fault(normalise(cells.text(at))) for at in unread}
    if any(fault == "combination" for fault in faults.values()):  # 1/19 is a step of 0.5/9.5
        faults = {at: "combination" if "/" in cells.text(at) else faults[at] for at in faults}
    for first in faults.values():
        alike = [at for at, fault in faults.items() if fault == first]
        why = {
            "date": "which is a date. A spreadsheet turns a range such as 1-5 into one, unless "
            "it is text",
            "titre": f"which is written as a titre. Use the response titre({name})",
            "combination": "which is not a number or a range. For the MIC of a combination of "
            f"drugs, use the response dilution({name}). Write a fraction as a decimal",
            "over": "which is above a limit that it does not give. Write the limit in the cell, "
            "as in >300",
            "no answer": "which is not a number or a range. Leave such rows out with "
            f"missing={[cells.text(at) for at in alike]!r}",
            "unknown": "which is not a number or a range such as <5, 10-20 or 65+. Write what is "
            "known of the value in such a form, or ND for a nondetect. Leaving out values for "
            "being low or high would bias the fit, so clear a cell only if nothing is known",
        }[first]
        cells.refuse(alike, why)


def _fault(text: str) -> str:
    if is_no_answer(text):
        return "no answer"
    patterns = {"date": LIKE_A_DATE, "titre": _TITRE, "combination": _COMBINATION}
    found = (fault for fault, pattern in patterns.items() if pattern.fullmatch(text))
    return next(found, "over" if flag_meaning(text) == ">" else "unknown")
