"""Usage: totals.py LOG CONDITION...

Checks the log of the driver's double. A condition is Python over the total of each kind of event.
"""

import sys
from collections import Counter
from pathlib import Path


def main() -> None:
    totals: Counter[str] = Counter()
    for line in Path(sys.argv[1]).read_text().splitlines():
        event, amount = line.split()
        totals[event] += int(amount)
    for condition in sys.argv[2:]:
        if not eval(condition, {}, totals):
            sys.exit(f"`{condition}` fails: {dict(totals)}")


if __name__ == "__main__":
    main()
