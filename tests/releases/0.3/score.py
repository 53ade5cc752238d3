import json
import sys
from pathlib import Path

quality = float(Path(sys.argv[1], "quality.txt").read_text())
Path(sys.argv[2]).write_text(json.dumps({"test_f1": quality - 1}))
