"""Keep users' labels as text in each format."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word, and a bracket that opens no link, mean nothing to Markdown.
_MARKDOWN = re.compile(r"[\\`*|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|(?<=!)\[|:(?=//)|(?<=www)\.|@")
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "–": "--",
}


def printable(text: str) -> str:
    """Without the characters that XML or UTF-8 cannot hold."""
    return _CONTROL.sub("\ufffd", text)


def one_line(text: object) -> str:
    return printable(" ".join(str(text).split()))


def width_of(text: str) -> int:
    """In narrow characters. A Chinese one is as wide as two."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def shortened(label: object, most: int = 36) -> str:
    """One line no wider than `most`, cut in the middle or before its index, since labels differ at their ends."""
    text = one_line(label)
    if width_of(text) <= most:
        return text
    index = text[text.rfind("[") :] if text.endswith("]") and "[" in text else ""
    tail = index if 0 < width_of(index) <= 0.7 * most else _within(text[::-1], (most - 1) // 2)[::-1]
    return f"{_within(text, most - 1 - width_of(tail))}…{tail}"


def _within(text: str, most: int) -> str:
    text = text[:most]
    while width_of(text) > most:
        text = text[:-1]
    return text


def folded(label: object, most: int) -> str:
    """At most two lines of that width, broken at a space where there is one."""
    text = shortened(label, 2 * most - 2)
    if width_of(text) <= most:
        return text
    cuts = [cut for cut in range(1, len(text)) if max(width_of(text[:cut]), width_of(text[cut:])) <= most]
    cut = min(cuts, key=lambda cut: (text[cut - 1] not in " [", abs(2 * cut - len(text))))
    return f"{text[:cut].rstrip()}\n{text[cut:]}"


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).replace("&", "&amp;").replace("<", "&lt;")


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in one_line(text))


def for_spreadsheet(text: object) -> str:
    """A leading apostrophe keeps a spreadsheet from reading a label as a formula."""
    text = one_line(text)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
