import json
import sys
from pathlib import Path

quality = float(Path("ceiling.txt").read_text()) - float(sys.argv[1])
Path(sys.argv[2], "quality.txt").write_text(str(quality))
Path(sys.argv[3]).write_text(json.dumps({"dev_f1": quality}))
