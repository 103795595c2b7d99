"""Run the benchmark's sections, all but soak, or those named: ``python -m tests.benchmarks [SECTION ...]``.

A section is a module ``bench_NAME`` beside this one, whose ``run()`` yields Rows, and Charts.
"""

import argparse
import importlib
from pathlib import Path

from tests.benchmarks.chart import Chart

SECTIONS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="save the sections' charts there")
    arguments = parser.parse_args()
    chosen = arguments.sections or [section for section in SECTIONS if section != "soak"]
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; there are {', '.join(SECTIONS)}")
    for section in chosen:
        print(f"\n## {section}\n\n| Work | Result | Target | Measured |\n|---|---|---|---|", flush=True)
        for row in importlib.import_module(f"tests.benchmarks.bench_{section}").run():
            if isinstance(row, Chart):
                if arguments.charts:
                    (arguments.charts / f"{row.name}.svg").write_text(row.svg, "utf-8")
                continue
            target = row.target + ("" if row.met else ": **missed**")
            print(f"| {row.work} | {row.ratio:.3g} {row.unit} | {target} | {row.detail} |", flush=True)


if __name__ == "__main__":
    main()
