workers=,$1 role=$2 machine=$(uname -m)
shift 2
umask 077
fail() { echo "omr: error: $*" >&2; rm -f "$omr_tunnel"; exit 1; }
own=${workers#*,"$machine":}
[ "$own" != "$workers" ] ||
    fail "the program carries no worker for $machine; use x86-64 nodes, or aarch64 with an OpenMR that was built for it"
own=${own%%,*}
offset=${own%%:*} hash=${own##*:} size=${own#*:}
size=${size%:*}
receive_pieces() {
    have=0
    while [ "$have" -lt "$size" ]; do
        count=$((size - have < omr_piece ? size - have : omr_piece))
        echo "omr: worker? $machine $have $count"
        head -c "$count" >>"$new" || return
        have=$((have + count))
    done
}
receive() {
    [ -z "$omr_piece" ] || { receive_pieces; return; }
    if [ "$offset" = 0 ]; then echo "omr: worker? $machine"; else head -c "$offset" >/dev/null; fi
    head -c "$size" >"$new"
}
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
if [ ! -x "$worker" ] || ! is_whole "$worker"; then
    if [ -n "$omr_archive" ]; then receive <"$omr_archive"; else receive; fi && is_whole "$new" && mv -f "$new" "$worker" || {
        rm -f "$new"
        fail "the worker did not arrive whole in $cache; check the free space there"
    }
fi
rm -f "$new"
touch "$worker"
find "$cache" -maxdepth 1 -type f -mtime +30 -exec rm -f {} + 2>/dev/null
find /tmp -maxdepth 1 -type s -name 'omr-tunnel-*' -user "$(id -u)" -mtime +30 -exec rm -f {} + 2>/dev/null
exec $OMR_EMULATOR "$worker" "$role" "$cache" "$@"
