# Moves the Workspace to the commit $START, and changes its files by the difference from $FROM to $FILES.
# HEAD goes to $HEAD, with a merge of $MERGING under way if that is given. $GIVEN is $START as the files have it.
leave_out > /dev/null
read_files refs/superagent/given
carry "$FROM" "$FILES" "$now"
[ "$carried" = "$now" ] || GIT_INDEX_FILE=$scratch/index git read-tree --reset -u "$now" "$carried"

carry refs/superagent/start "$GIVEN" refs/superagent/given
[ -z "$RESTORED" ] || carry "$FILES" "$START" "$carried" "$carried" # The owner's folder may still have that work.
git update-ref refs/superagent/given "$carried"
git update-ref refs/superagent/start "$START"

(cd "$GIT_DIR" && rm -rf MERGE_* CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD SQUASH_MSG rebase-* sequencer index.lock)
git symbolic-ref HEAD refs/heads/work
git update-ref HEAD "$HEAD"
[ -z "$MERGING" ] || echo "$MERGING" > "$GIT_DIR/MERGE_HEAD"
cp -p "$scratch/index" "$GIT_DIR/index"
git read-tree --reset "$FILES"
git update-index -q --refresh > /dev/null || true
forget_history
# Of the tips that were shown, only the base's can still be brought in.
{ grep '^base ' "$GIT_DIR/shown" | tail -n 1; [ -z "$MERGING" ] || echo "base $MERGING"; } | uniq > "$scratch/shown"
mv "$scratch/shown" "$GIT_DIR/shown"
rm -rf "$scratch"
unset GIT_DIR GIT_WORK_TREE
[ -n "${IN_PLACE:-}" ] || check_out_submodules
