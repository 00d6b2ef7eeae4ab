"""Python's end of the pipe, for the tests in test/engines/pool/shares.ts."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))

from threadwire_engine.pipe import Pipe

pipe = Pipe()
for frame in pipe.frames():
    for visit, text in frame["echo"]:
        pipe.send({"visit": visit, "text": text})
