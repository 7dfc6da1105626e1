#!/usr/bin/env python3
"""Lists the Rust library's public interface, a line for each thing that a user can rely on.

Usage: public_api.py [CHECKOUT]                  prints the list
       public_api.py [CHECKOUT] --keeps FILE     fails if a line of FILE is no longer true
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The compiler's own markers, which no program names.
HIDDEN_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def documentation(checkout: Path) -> Json:
    target = Path(os.environ.get("CARGO_TARGET_DIR", checkout / "target")) / "api"
    cargo = "cargo rustdoc --quiet --locked -p cudagate --lib --no-default-features --target-dir"
    as_json = "-- -Z unstable-options --output-format json"
    # JSON output is unstable, and this lets a stable compiler write it.
    env = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    command = [*cargo.split(), str(target), *as_json.split()]
    subprocess.run(command, cwd=checkout, env=env, check=True)
    crate: Json = json.loads((target / "doc/cudagate.json").read_text())
    return crate


def spelt(value: Any) -> str:
    """A type or a signature, without the ids and module paths that differ between builds."""
    match value:
        case {"path": str(path), "args": arguments}:
            return path.split("::")[-1] + spelt(arguments)
        case {"angle_bracketed": arguments}:
            return f"<{inside}>" if (inside := spelt(arguments)) else ""
        case {"borrowed_ref": {"is_mutable": is_mutable, "type": inner}}:
            return f"&{'mut ' if is_mutable else ''}{spelt(inner)}"
        case {"inputs": inputs, "output": output}:
            return f"({spelt([kind for _, kind in inputs])}) -> {spelt(output) or '()'}"
        case {"slice": inner}:
            return f"[{spelt(inner)}]"
        case {"impl_trait": bounds}:
            return f"impl {spelt(bounds)}"
        case {"trait": trait}:
            return spelt(trait)
        case dict():
            return spelt(list(value.values()))
        case list():
            return ", ".join(filter(None, map(spelt, value)))
    return value if isinstance(value, str) else ""


def lines(index: Json, item: Json, name: str) -> Iterator[str]:
    [(kind, inner)] = item["inner"].items()

    def members(ids: list[int | None]) -> list[Json]:
        return [index[str(each)] for each in ids if each is not None]

    if kind == "function":
        yield f"fn {name}{spelt(inner['sig'])}"
    elif kind == "struct_field":
        yield f"field {name}: {spelt(inner)}"
    elif kind == "variant":
        shape = inner["kind"] if isinstance(inner["kind"], dict) else {}
        fields = members(
            shape.get("tuple") or shape.get("struct", {}).get("fields", [])
        )
        yield f"variant {name}({spelt([field['inner'] for field in fields])})"
    elif kind in ("struct", "enum"):
        plain = inner["kind"]["plain"] if kind == "struct" else {}
        parts = members(inner.get("variants") or plain["fields"])
        yield f"{kind} {name}"
        # A program can list all the members of such a type, so one more would break it.
        if "non_exhaustive" not in item["attrs"] and not plain.get(
            "has_stripped_fields"
        ):
            yield f"all of {name}: {', '.join(part['name'] for part in parts)}"
        for block in (each["inner"]["impl"] for each in members(inner["impls"])):
            trait = spelt(block["trait"])
            if not trait:
                parts += members(block["items"])
            elif not (
                block["blanket_impl"] or block["is_negative"] or trait in HIDDEN_TRAITS
            ):
                yield f"impl {trait} for {name}"
        for part in parts:
            yield from lines(index, part, f"{name}::{part['name']}")
    else:
        sys.exit(f"teach this script about `{name}`, which is a {kind}")


def interface(crate: Json) -> set[str]:
    index, found = crate["index"], set[str]()
    for each in index[str(crate["root"])]["inner"]["module"]["items"]:
        export = index[str(each)]["inner"]["use"]
        found.update(lines(index, index[str(export["id"])], export["name"]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, default=Path())
    parser.add_argument("--keeps", type=Path)
    arguments = parser.parse_args()
    current = interface(documentation(arguments.checkout.resolve()))
    if arguments.keeps is None:
        print(*sorted(current), sep="\n")
    elif broken := set(arguments.keeps.read_text().splitlines()) - current:
        sys.exit(
            "\n  ".join(["this was released, and is gone or changed:", *sorted(broken)])
        )


if __name__ == "__main__":
    main()
