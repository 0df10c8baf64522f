"""Measure VidSeg's speed and accuracy against baselines: python scripts/benchmark.py NAME --help"""

import argparse
import ast
import importlib
import sys
from pathlib import Path

# Each is a module in benchmarks/ that defines `add_arguments` and `run_benchmark`.
BENCHMARK_NAMES = (
    "artist",
    "classic",
    "features",
    "hair",
    "identity",
    "outline",
    "persistence",
    "preview",
    "splines",
    "styles",
    "tracking",
)


def read_summary(name: str) -> str:
    """Return the first docstring line of the benchmark `name`, without importing it or its dependencies."""
    module = ast.parse(Path(__file__).with_name("benchmarks").joinpath(f"{name}.py").read_bytes())
    return (ast.get_docstring(module) or "").partition("\n")[0]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(metavar="NAME", required=True)
    for name in BENCHMARK_NAMES:
        summary = read_summary(name)
        subparser = subparsers.add_parser(name, help=summary.replace("%", "%%"), description=summary)
        if argv[:1] == [name]:
            benchmark = importlib.import_module(f"benchmarks.{name}")
            benchmark.add_arguments(subparser)
    arguments = parser.parse_args(argv)
    benchmark.run_benchmark(arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
