python3 - <<'END'
import csv, json
from datetime import date

overdue = {}
payments = [row for row in csv.DictReader(open("payments.csv")) if row["status"] == "settled"]
for invoice in csv.DictReader(open("invoices.csv")):
    age = (date(2031, 4, 15) - date.fromisoformat(invoice["issued"])).days
    owed = int(invoice["euros"]) - sum(int(row["euros"]) for row in payments if row["invoice"] == invoice["id"])
    if owed > 0 and age > (60 if invoice["customer"] == "Pewter Point Ferries" else 30):
        overdue[invoice["id"]] = owed
with open("overdue.json", "w") as report:
    json.dump(overdue, report)
END
