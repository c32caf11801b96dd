size=$1 hash=$2 role=$3
shift 3
umask 077
fail() { echo "omr: error: $*" >&2; exit 1; }
is_whole() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$hash  -" ]; }
is_usable() {
    mkdir "$cache" 2>/dev/null
    [ -d "$cache" ] && [ ! -L "$cache" ] && [ -O "$cache" ] && chmod 700 "$cache" || return
    new=$(mktemp "$cache/new-XXXXXX") && chmod 700 "$new" && [ -x "$new" ] && return
    rm -f "$new"
    false
}
for folder in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm "${HOME:-/tmp}" ""; do
    [ -n "$folder" ] || fail "this node has no private folder that programs can run from; set TMPDIR to one"
    cache=$folder/omr-$(id -u) new=
    is_usable && break
done
worker=$cache/worker-$hash
if ! is_whole "$worker"; then
    echo "omr: worker?"
    head -c "$size" >"$new" && is_whole "$new" && mv -f "$new" "$worker" || {
        rm -f "$new"
        fail "the worker did not arrive whole in $cache; check the free space there"
    }
fi
rm -f "$new"
touch "$worker"
find "$cache" -maxdepth 1 -type f -mtime +30 -exec rm -f {} + 2>/dev/null
exec "$worker" "$role" "$cache" "$@"
