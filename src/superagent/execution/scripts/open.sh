# Moves the checkout to $COMMIT or to the state of the owner's folder.
cd repo
if [ -n "${OWNER:-}" ]; then
    git fetch -q --no-tags --update-shallow "$OWNER" HEAD
    git checkout -q -f -B work FETCH_HEAD
    cat "$OWNER/.git/info/exclude" >> .git/info/exclude 2>/dev/null || true
    git --work-tree="$OWNER" add -A
    git update-ref refs/superagent/owner "$(git commit-tree -p HEAD -m "As its owner had it" "$(git write-tree)")"
    git read-tree HEAD
    git read-tree -u --reset refs/superagent/owner
    git reset -q
elif [ "$(git rev-parse HEAD)" != "$COMMIT" ]; then
    git checkout -q -f -B work "$COMMIT"
    check_out_submodules
fi
