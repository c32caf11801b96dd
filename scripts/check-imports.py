#!/usr/bin/env python3
"""Fails if the modules of any Rust folder import each other in a circle. A file may use what its own folder's root defines."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
TOKENS = re.compile(r"\w+|::|\S")
Module = tuple[str, ...]


def module_of(file: Path, source: Path) -> Module:
    parts = file.relative_to(source).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts


def paths(tokens: list[str], start: Module) -> Iterator[Module]:
    """Takes one path off the end of the reversed tokens, and gives each that its braces spell."""
    if tokens[-1] == "{":
        while tokens[-1] != "}":
            if tokens.pop() in ("{", ",") and tokens[-1] != "}":
                yield from paths(tokens, start)
        tokens.pop()
        return
    word = tokens.pop()
    path = () if word == "crate" else start[:-1] if word == "super" else (*start, word)
    if tokens[-1] == "::":
        tokens.pop()
        yield from paths(tokens, path)
    else:
        yield path


def imports(file: Path, own: Module) -> Iterator[Module]:
    code = re.sub(r"(?m)^\s*//.*", "", re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0])
    tokens = TOKENS.findall(code)[::-1]
    while len(tokens) > 1:
        if tokens[-1] in ("crate", "super") and tokens[-2] == "::":
            yield from paths(tokens, own)
        else:
            tokens.pop()


def circle(source: Path) -> list[Module]:
    modules = {module_of(file, source): file for file in source.rglob("*.rs")}
    graph: dict[Module, set[Module]] = defaultdict(set)
    for own, file in modules.items():
        for path in imports(file, own):
            depth = next((index + 1 for index, (a, b) in enumerate(zip(own, path, strict=False)) if a != b), 0)
            if depth and path[:depth] in modules:
                graph[own[:depth]].add(path[:depth])
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    circles = {source: circle(source) for pattern in ("*/src", "runtime/*/src") for source in CHECKOUT.glob(pattern)}
    for source, modules in circles.items():
        if modules:
            print(f"{source}: {' -> '.join(map('::'.join, modules))}; move what they share into a file of its own")
    return any(circles.values())


if __name__ == "__main__":
    sys.exit(main())
