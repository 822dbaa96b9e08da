"""Whose file is it? Finding participants' identifiers in file names."""

import os
import re
from pathlib import Path

from skcr._checks import examples

_SUBJECT_WORDS = [("s",), ("subj",), ("subject",), ("participant",)]
_TOKEN = re.compile(r"[^\W\d_]+|\d+")


def _key(text: str) -> tuple[str, ...]:
    """Ignore what file systems and spreadsheets change: case, punctuation and leading zeros."""
    tokens = [token.lstrip("0") or "0" for token in _TOKEN.findall(text.lower())]
    return tuple(tokens[1:] if tokens[:1] == ["sub"] else tokens)


def match_files(paths: list[Path], ids: list[str]) -> tuple[dict[str, Path], list[Path]]:
    """Return each participant's file, and the files that name no participant."""
    by_key: dict[tuple[str, ...], list[str]] = {}
    for subject in ids:
        by_key.setdefault(_key(subject), []).append(subject)
    root = os.path.commonpath([path.absolute().parent for path in paths])
    names = [
        re.sub(r"\.\w+(\.(gz|bz2|xz|zip))?$", "", os.path.relpath(path, root)) for path in paths
    ]
    words = [re.findall(r"[^\W_]+", name) for name in names]
    found: dict[str, Path] = {}
    strays = []
    places: dict[str, tuple[range, Path]] = {}  # where the identifier stands, by form of name
    for path, name, own, common in zip(paths, names, words, _common_words(words), strict=True):
        exact = name in by_key.get(_key(name), [])
        runs = {range(len(own)): [name]} if exact else _named(own, common, by_key)
        subjects = sorted({subject for ids in runs.values() for subject in ids})
        if len(subjects) > 1:
            raise ValueError(
                f"{path} could belong to any of the participants {examples(subjects)}. Name each "
                "file after one identifier."
            )
        if not subjects:
            strays.append(path)
        elif found.setdefault(subjects[0], path) != path:
            raise ValueError(
                f"{found[subjects[0]]} and {path} both belong to participant {subjects[0]}. Select "
                "one file each with a pattern such as 'folder/*_fa.csv', one for each modality."
            )
        elif len(runs) == 1:
            [run] = runs
            place, other = places.setdefault(re.sub(r"\d+", "0", name), (run, path))
            if place != run:  # such as a site's number that is also a participant's
                raise ValueError(
                    f"{path} and {other} match participants in different parts of their names, "
                    "so one match is by chance. List every participant, or use identifiers that "
                    "hold more of the name."
                )
    return found, strays


def _common_words(names: list[list[str]]) -> list[set[int]]:
    """Return the places in each name that say nothing about whose it is, as ``run 1`` may not."""
    start, end = (
        next((i for i, column in enumerate(zip(*lists, strict=False)) if len(set(column)) > 1), 0)
        for lists in (names, [words[::-1] for words in names])
    )
    common = []
    for words in names:
        entities = {i + 1 for i, word in enumerate(words) if word in ("ses", "run", "echo")}
        common.append({*range(start), *range(len(words) - end, len(words)), *entities})
        after_sub = {i + 1 for i, word in enumerate(words[:-1]) if word == "sub"} - common[-1]
        if after_sub:  # BIDS says whose file it is, so other numbers are visits or the like
            common[-1] |= {i for i, word in enumerate(words) if word.isdigit()} - after_sub
    return common


def _named(
    words: list[str], common: set[int], by_key: dict[tuple[str, ...], list[str]]
) -> dict[range, list[str]]:
    """Return the longest runs of whole words that are identifiers, with their participants."""
    runs = {}
    for first in range(len(words)):
        for last in range(first + 1, min(first + 12, len(words)) + 1):
            key = _key(" ".join(words[first:last]))
            if last == first + 1 and key not in by_key and key[:1] in _SUBJECT_WORDS:
                key = key[1:]
            if key and key in by_key and not common.issuperset(range(first, last)):
                runs[range(first, last)] = by_key[key]
    return {run: ids for run, ids in runs.items() if not any({*run} < {*other} for other in runs)}
