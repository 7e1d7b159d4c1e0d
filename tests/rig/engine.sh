# Sourced. Starts a Docker engine with these options, which is stopped in good order when the script ends.
start_engine() {
    echo "{\"deprecated-key-path\": \"$RIG/key.json\"}" >"$RIG/daemon.json"
    unshare --mount sh -c 'mount -t tmpfs tmpfs /opt && exec dockerd "$@"' sh --config-file "$RIG/daemon.json" \
        --data-root "$RIG/docker" -H "$DOCKER_HOST" --cgroup-parent /clawjury-rig "$@" >"$RIG/docker.log" 2>&1 &
    engine=$!
    trap 'kill $engine; wait $engine' EXIT
    timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep .2; done'
}
