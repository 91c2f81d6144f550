"""Find the one command, with INST in it, behind what a script asked for several instances."""

import posixpath
import re
from collections.abc import Callable, Mapping
from operator import methodcaller

from abc_lab.definition.commands import replace_placeholders

# What scripts make of an instance's name, and the shell text that does the same.
_DERIVED: dict[str, Callable[[str], str]] = {
    "${instance%.*}": lambda name: name.rpartition(".")[0] or name,
    "${instance%%.*}": lambda name: name.partition(".")[0],
    "${instance##*/}": posixpath.basename,
    "${instance%/*}": posixpath.dirname,
    '$(basename "${instance%.*}")': lambda name: posixpath.basename(name.rpartition(".")[0]),
}
_DERIVED |= {f'$(printf %0{n}d "$instance")': methodcaller("zfill", n) for n in range(2, 7)}

USES_VARIABLE = re.compile(r'\$\{instance[%#]|"\$instance"')


def generalise(texts: Mapping[str, str]) -> str | None:
    """The text that gives each instance's; None if there is none that we can write."""
    if len(texts) == 1:
        # A number may stand in a command for other reasons; a file's name does not.
        ((instance, text),) = texts.items()
        return text if instance.isdecimal() else text.replace(instance, "INST")
    words = [re.split(r"(\s+|;)", text) for text in texts.values()]
    if len({len(each) for each in words}) > 1:
        return None
    general = ""
    for variants in zip(*words, strict=True):
        word = _word(dict(zip(texts, variants, strict=True)), general.rpartition(";")[2])
        if word is None:
            return None
        general += word
    return general


def _word(variants: dict[str, str], before: str) -> str | None:
    first_instance, first = next(iter(variants.items()))
    if len(set(variants.values())) == 1:
        return first
    for shell, derive in {"INST": str, **_DERIVED}.items():
        part = derive(first_instance)
        places = [found.start() for found in re.finditer(f"(?={re.escape(part)})", first)]
        splits = [[first[:place], first[place + len(part) :]] for place in places]
        for pieces in [*splits, first.split(part)] if part else []:
            if all(derive(instance).join(pieces) == word for instance, word in variants.items()):
                return _joined(pieces, shell, before)
    return None


def _joined(pieces: list[str], shell: str, before: str) -> str:
    word = pieces[0]
    for piece in pieces[1:]:
        # Our INST is not found next to other capitals.
        glued = "\0" not in replace_placeholders(f"{word[-20:]}INST{piece}", {"INST": "\0"})[
            -len(piece) - 1 :
        ]
        text = '"$instance"' if shell == "INST" and glued else shell
        if text != "INST":
            text = text if text.startswith('"') else f'"{text}"'
            for quote in "'\"":
                if (before + word).count(quote) % 2:
                    text = quote + text + quote
                    break
        word += text + piece
    return word


def with_instance(text: str, argument: str) -> str:
    """Put what the script passed as the instance where ABC does: at the first INST, at least."""
    if "\0" in (marked := replace_placeholders(text, {"INST": "\0"})):
        return marked.replace("\0", argument)
    pieces = text.split("INST", 1)
    return _joined(pieces, "INST", "") if argument == "INST" else argument.join(pieces)
