"""Usage: check_page.py PAGE STATS

Has Chromium lay the page out, in a frame whose parent measures it. A picture is left beside the page.
"""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MEASURE = """<body style="margin: 0"><iframe src="%s" style="width: 100vw; height: 99vh; border: 0" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1 && inner.height > 0;
document.title = JSON.stringify({
  regions: all('h2').map(heading => heading.textContent),
  nodes: all('.node').map(node => node.textContent),
  bars: all('rect.span').filter(bar => within(bar.getBoundingClientRect(), bar.closest('svg').getBoundingClientRect())).length,
  colours: ['compute', 'transfer', 'lost', 'retry'].map(kind => getComputedStyle(page.querySelector('rect.' + kind)).fill),
  loads: all('script, link, img, [src], [href]').length,
  overflows: page.documentElement.scrollWidth > this.clientWidth,
})"></iframe>"""
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --allow-file-access-from-files"

page = Path(sys.argv[1]).resolve()
entries = [json.loads(line) for line in Path(sys.argv[2]).read_text().splitlines()]
frame = page.with_name("frame.html")
frame.write_text(MEASURE % page.name)
for width in [1200, 500]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        command += [f"--window-size={width},1200", f"--screenshot={page.with_name(f'{width}.png')}", "--dump-dom"]
        shown = subprocess.check_output([*command, frame.as_uri()], text=True, timeout=120)
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", shown)[1]))
    assert sorted(seen["regions"]) == sorted(entry["region"] for entry in entries), seen
    assert sorted(seen["nodes"]) == sorted(node["name"] for entry in entries for node in entry["machines"]), seen
    assert seen["bars"] == sum(len(entry["spans"]) for entry in entries), seen
    assert len(set(seen["colours"])) == 4 and not seen["loads"] and not seen["overflows"], seen
