import json
import sys

with open(sys.argv[2], "w") as stream:
    json.dump({"dev": {"f1": 80 - float(sys.argv[1])}}, stream)
