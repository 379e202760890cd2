# Points origin/* at the commits in $TIPS, and notes in .git/shown those that the Worker may bring into its files.
# Each line has a commit, what its branch is to the Task (base, branch or other), and that branch's name.
own_git=$AREA/repo/.git
point() { while read -r commit _ name; do git --git-dir="$own_git" update-ref "refs/remotes/origin/$name" "$commit" || return; done; }
point <<< "$TIPS" 2>/dev/null || { rm -rf "$own_git/refs/remotes/origin" && point <<< "$TIPS"; } # An old name was in the way.
touch "$own_git/shown"
while read -r commit role _; do
    [ "$role" = other ] || grep -qx "$role $commit" "$own_git/shown" || echo "$role $commit" >> "$own_git/shown"
done <<< "$TIPS"
