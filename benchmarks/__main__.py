"""Run the named sections, or the headline ones."""

import argparse
import pkgutil
from importlib import import_module

import benchmarks


def main() -> None:
    sections = {}
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            sections |= getattr(import_module(f"benchmarks.{module.name}"), "SECTIONS", {})
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or any of: {', '.join(sections)}")
    names = parser.parse_args().sections or ["ranking", "regression"]
    if unknown := set(names) - {"all", *sections}:
        parser.error(f"no section named {', '.join(sorted(unknown))}")
    for name in sections if "all" in names else names:
        print(f"\n== {name}", flush=True)
        sections[name]()


if __name__ == "__main__":
    main()
