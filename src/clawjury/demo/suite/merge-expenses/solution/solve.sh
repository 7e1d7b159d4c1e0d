python - <<'PYTHON'
import collections, csv, decimal, json

receipts = {row["receipt"]: row for name in ("card.csv", "cash.csv") for row in csv.DictReader(open(name))}
totals = collections.Counter()
for row in receipts.values():
    totals[row["category"]] += int(decimal.Decimal(row["euros"]) * 100)
with open("totals.json", "w") as out:
    json.dump(totals, out)
PYTHON
