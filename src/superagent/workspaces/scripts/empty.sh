chmod -R u+w . "$TMPDIR" 2>/dev/null || true
find "$TMPDIR" . -mindepth 1 -maxdepth 1 -exec rm -rf {} +
