# Notes the files of this area, which is a true copy of the cache's $ENTRY. Tests never see this sandbox's $TMPDIR.
rm -f "$TMPDIR/entry"
if listing . > "$TMPDIR/files"; then
    echo "$ENTRY" > "$TMPDIR/entry"
fi
