# Changes the Workspace's files by the difference from the tree $FROM to the tree $TO, outside the paths on standard input.
excluded=()
while IFS= read -rd '' path; do excluded+=(":(exclude,literal)$path"); done
git diff --binary "$FROM" "$TO" -- . "${excluded[@]}" | git apply --whitespace=nowarn
