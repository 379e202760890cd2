# Makes the Worker's change into one commit on refs/superagent/start, and bundles that as $NAME.bundle for a server
# that has the commit $KNOWN. It changes neither the Worker's files nor its HEAD and index.
# Standard input lists files to take even if git ignores them.
new_files -prune ! -size "+${MOST_BYTES}c" -print0 > "$scratch/wanted"
if [ ! -e "$GIT_DIR/given-at" ]; then # An earlier release has made this Workspace, and noted the same in other ways.
    GIT_INDEX_FILE=$scratch/index git read-tree "$(git rev-parse -q --verify refs/superagent/owner || echo "$KNOWN")"
    cat "$GIT_DIR/changed-by-setup" 2>/dev/null | while IFS=' ' read -rd '' blob path; do
        [ "$blob" != "$(git hash-object -- "$path" 2>/dev/null || echo deleted)" ] || printf '%s\0' "$path"
    done | GIT_INDEX_FILE=$scratch/index git update-index --remove -z --stdin
    git update-ref refs/superagent/given "$(GIT_INDEX_FILE=$scratch/index git write-tree)"
    git update-ref refs/superagent/start "$KNOWN"
    touch "$GIT_DIR/given-at" "$GIT_DIR/shown"
fi
start=$(git rev-parse refs/superagent/start)
say start "$start"

owner=$(git rev-parse -q --verify refs/superagent/owner || true)
if [ -n "$owner" ] && [ -n "$WITH_OWNERS_EDITS" ]; then # From now on they count as part of the change.
    carry "$owner" "$(git merge-base "$owner" "$start")" refs/superagent/given
    git update-ref refs/superagent/given "$carried"
    git update-ref -d refs/superagent/owner
    owner=
fi

leave_out
read_files refs/superagent/given
# Where the Worker's edits cannot be told from those of `setup`, both count. From the owner's, neither does.
carry refs/superagent/given "$now" "$start" ${owner:+"$start"}
[ -z "$owner" ] || say_each entangled < "$scratch/overlaps"
say tree "$carried"

# The tips of `origin/*` that the Worker has brought in. After a reset its files need not hold what HEAD does.
heads="HEAD $(cat "$GIT_DIR/MERGE_HEAD" 2>/dev/null || true)"
git reflog --format='%H %gs' > "$scratch/reflog"
holds() { [ -z "$(git rev-list -n1 "$1" --not "${@:2}")" ]; }
was_reset() { grep -qEv '^[0-9a-f]+ (commit|merge|pull|rebase|cherry-pick|revert|am|reset: moving to HEAD)' "$scratch/reflog"; }
while read -r line tip; do
    if [ "$tip" = "$start" ]; then
        continue
    elif holds "$tip" $heads && ! was_reset; then
        say "$line" "$tip merged"
    elif holds "$tip" $heads $(cut -d' ' -f1 "$scratch/reflog" | sort -u); then
        say "$line" "$tip visited"
    fi
done < "$GIT_DIR/shown"

if [ -n "$TO_PROPOSE" ]; then
    say message "$(git log -n1 --no-merges --format=%B HEAD --not "$start" $owner $(cut -d' ' -f2 "$GIT_DIR/shown"))"
    git diff --name-only -z --diff-filter=U | say_each unmerged
    [ ! -e .gitmodules ] || git status --porcelain=2 -uno | sed -n 's/^1 .. S.M.\( [^ ]*\)\{5\} //p' | tr '\n' '\0' | say_each submodule
    GIT_INDEX_FILE=$scratch/index git ls-files -z --others --directory --no-empty-directory > "$scratch/ignored"
    new_files -true -size +0 -print0 < "$scratch/ignored" | say_each ignored
    new_files -true -size 0 -print0 < "$scratch/ignored" | say_each empty
fi

if [ "$start $carried" != "$KNOWN $(git rev-parse "$start^{tree}")" ]; then
    git update-ref refs/superagent/taken "$(git commit-tree -p "$start" -m "The Worker's files" "$carried")"
    rm -f "$AREA/$NAME.bundle" "$AREA/$NAME.bundle.lock"
    git bundle create -q "$AREA/$NAME.bundle" refs/superagent/taken "^$KNOWN"
    git update-ref -d refs/superagent/taken
    say bundle "$NAME.bundle"
fi
rm -rf "$scratch"
