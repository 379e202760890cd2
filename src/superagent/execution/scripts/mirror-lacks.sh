# Says which of the objects on standard input the Machine's mirror lacks, and what it has that a bundle may build on.
[ -d git ] || git init -q --bare --template= git
cd git
used=(HEAD)
while read -r id; do
    # A ref is made only once all that its object needs has arrived.
    file=refs/known/$id
    [ -e "$file" ] || file=lfs/objects/${id:0:2}/${id:2:2}/$id
    [ -e "$file" ] && used+=("$file") || echo "lacks $id"
done
printf '%s\0' "${used[@]}" | xargs -0 touch # `mirror-tidy.sh` goes by these times.
git for-each-ref --count=30 --sort=-committerdate --format='has %(objectname)' refs/known
