"""Usage: stats.py FILE CONDITION...

Checks an OMR_STATS file. A condition is Python over an entry's fields, and must hold for every entry;
`index` is the entry's position and `entries` is the whole list.
"""

import json
import sys
from pathlib import Path


def main() -> None:
    entries = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    if not entries:
        sys.exit("no region was entered")
    for condition in sys.argv[2:]:
        for index, entry in enumerate(entries):
            if not eval(condition, {**entry, "index": index, "entries": entries}):
                sys.exit(f"entry {index} fails `{condition}`: {entry}")


if __name__ == "__main__":
    main()
