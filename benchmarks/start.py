"""`greenroom --help` against importing the whole service, in CPU time.

python -m benchmarks.start
"""

import sys
from statistics import median

from benchmarks.measuring import compile_source, measure, show

RUNS = 7
COMMANDS = (("-m", "rollout.cli", "--help"), ("-c", "import rollout.cli, rollout.service.server"))


def main() -> int:
    compile_source()
    runs = [[measure(sys.executable, *words).cpu_seconds for words in COMMANDS] for _ in range(RUNS)]
    asking, importing = map(median, zip(*runs, strict=True))
    print(f"--help {asking:.2f} s, importing the service {importing:.2f} s")
    return 0 if show("--help / importing the service", asking / importing, at_most=0.33) else 1


if __name__ == "__main__":
    sys.exit(main())
