# Undoes all that has changed in this area since it was a copy of the cache's $ENTRY, and says so if that has worked.
set -o pipefail
paths_only_in() { LC_ALL=C comm -z "$1" "$TMPDIR/files" "$TMPDIR/now" | sed -z 's/\t[^\t]*$//'; }
if [ "$(cat "$TMPDIR/entry")" = "$ENTRY" ] && [ -d "$CACHE/$ENTRY" ] && listing . > "$TMPDIR/now" &&
    paths_only_in -13 | xargs -0 rm -rf -- &&
    paths_only_in -23 | tar -C "$CACHE/$ENTRY/area" --format=posix --null --no-recursion -T - -cf - | tar -xpf -; then
    echo restored
fi 2>/dev/null
