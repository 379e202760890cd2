# Drops from the Machine's mirror the commits that were last asked for over $MINUTES ago, and packs the rest as one.
[ -d git/refs/known ] || exit 0
find git/refs/known -type f -mmin "+$MINUTES" -delete
git -C git repack -a -d -q
git -C git prune
[ ! -d git/lfs/objects ] || find git/lfs/objects -type f -mmin "+$MINUTES" -delete
