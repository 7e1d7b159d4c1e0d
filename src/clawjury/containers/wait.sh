# The first process of a box's container, in any image. Its porter holds the other ends of the three pipes.
# A first line on `orders` starts the command, a second one kills it, and their end ends the container.
[ $$ = 1 ] || exit 1
trap : INT TERM
cd "$1" || exit
mkfifo orders output status 2>/dev/null
exec 3<orders 4>output 5>status
echo ready >&5
read -r _ <&3 || exit
{ read -r _ <&3; kill -9 -1; } 4>&- 5>&- &
(exec /bin/sh "$1/command" </dev/null >&4 2>&4 3<&- 4>&- 5>&-)
status=$?
kill -9 -1 2>/dev/null
exec 4>&-
echo $status >&5
while read -r _ <&3; do :; done
