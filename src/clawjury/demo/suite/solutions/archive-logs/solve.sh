set -eu
mkdir -p archive
for log in logs/*.log; do
  month=${log#*-}
  if [ "${month%%-*}" -lt 2031 ] && ! grep -qxF "${log#logs/}" holds.txt; then
    mv "$log" archive/
  fi
done
