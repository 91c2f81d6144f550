"""Short labels for long names, which keep what tells them apart. It loads no matplotlib."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

_KINSHIP = 8
_WORD = re.compile(r"[^\W\d_]+")
_PIECE = re.compile(r"[^\W_]+|.")


def short_names(names: Iterable[object], longest: int = 24) -> list[str]:
    """A label for each name, as different from each other as the names are.

    Names of more than `longest` characters lose what all of them share.
    """
    whole = [str(name).replace("\n", " ") for name in names]
    long = list(dict.fromkeys(name for name in whole if len(name) > longest))
    if not long:
        return whole
    # Their shorter siblings go with them, so that all read alike.
    start = long[0][:_KINSHIP]
    if all(name.startswith(start) for name in long):
        long = list(dict.fromkeys(name for name in whole if name.startswith(start)))
    best = long
    for labels in _ever_shorter(long) if len(long) > 1 else ():
        if len((set(whole) - set(long)) | set(labels)) == len(set(whole)):
            best = labels
            if max(map(len, best)) <= longest:
                break
    # What is still too long loses its middle, or whichever part leaves the most labels distinct.
    heads = sorted(range(1, longest), key=lambda head: abs(head - longest // 2))
    cuts = ([_cut(label, head, longest) for label in best] for head in heads)
    cut = dict(zip(long, max(cuts, key=lambda labels: len(set(labels))), strict=True))
    taken = Counter(cut.get(name, name) for name in set(whole))
    for number, (name, label) in enumerate(zip(long, best, strict=True), 1):
        if taken[cut[name]] > 1:
            cut[name] = f"{_cut(label, longest // 3, longest - len(str(number)) - 2)} #{number}"
    return [cut.get(name, name) for name in whole]


def _ever_shorter(names: list[str]) -> Iterator[list[str]]:
    shared = set.intersection(*(set(name.split()) for name in names))
    names = [" ".join(w for w in name.split() if w not in shared) or "…" for name in names]
    yield names
    yield (names := _without_shared_ends(names))
    # The names of options: every long name has these.
    counts = Counter(word for name in names for word in set(_WORD.findall(name)))
    common = {word for word, count in counts.items() if count == len(names)}
    for letters in (4, 2, 1):
        yield (shorter := [_abbreviated(name, common, letters) for name in names])
    if common:
        yield [re.sub(r"(?<![=\d])[-_]+|=", "", name) for name in shorter]


def _abbreviated(name: str, words: set[str], letters: int) -> str:
    return _WORD.sub(lambda found: found[0][: letters if found[0] in words else None], name)


def _without_shared_ends(names: list[str]) -> list[str]:
    """For paths and the like. The last shared word stays, since it may name a number."""
    pieces = [_PIECE.findall(name) for name in names]

    def shared(rows: list[list[str]]) -> int:
        columns = enumerate(zip(*rows, strict=False))
        return next((at for at, column in columns if len(set(column)) > 1), min(map(len, rows)))

    head = shared(pieces)
    tail = shared([row[head:][::-1] for row in pieces])
    head = 0 if " " in "".join(names) and head < _KINSHIP else max(head - 2, 0)
    before, after = ("…" if count else "" for count in (head, tail))
    return [before + "".join(row[head : len(row) - tail]) + after for row in pieces]


def _cut(name: str, head: int, longest: int) -> str:
    return (
        name if len(name) <= longest else f"{name[:head]}…{name[len(name) + head + 1 - longest :]}"
    )
