grep ' 5..$' logs/access.log | cut -d' ' -f3 | cut -d'?' -f1 | sort | uniq -c | sort -rn | sed 's/^ *//' > failing.txt
