import json
import sys

with open(sys.argv[1]) as test, open(sys.argv[2], "w") as predictions:
    for row in map(json.loads, test):
        predicted = "Town" if "shop" in row["text"] else "Country"
        print(json.dumps({"id": row["id"], "predicted": predicted}), file=predictions)
