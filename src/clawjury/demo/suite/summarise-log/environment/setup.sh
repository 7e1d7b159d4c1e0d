set -eu
mkdir "$1/logs"
paths=(/cart /search /login /health)
for ((n = 1; n <= 600; n++)); do
    status=200
    ((n % 11)) || status=404
    ((n % 20 && n % 28 != 1 && n % 100 != 2)) || status=503
    echo "$n GET ${paths[n % 4]}?page=$((n % 3)) $status"
done > "$1/logs/access.log"
