# Functions for the scripts that give a Workspace its files, take its change, or move it.
#
# refs/superagent/start is the commit that the Workspace was last moved to. refs/superagent/given is the tree that the
# Worker was given then: that commit with what `setup` or the Machine's owner has changed in it.
export GIT_OPTIONAL_LOCKS=0 GIT_DIR="$AREA/repo/.git" GIT_WORK_TREE="${IN_PLACE:-$AREA/repo}"
cd "$GIT_WORK_TREE"
rm -rf "$AREA/scratch" && mkdir "$AREA/scratch"
scratch=$AREA/scratch
find "$GIT_DIR/refs" -path '*/superagent/*.lock' -delete # A killed run may have left these, and only one runs at a time.

# Prints one fact for the server, set apart from whatever git prints.
say() { printf '\0%s %s\0' "$1" "$2"; }
say_each() { while IFS= read -rd '' path; do say "$1" "${path#./}"; done; }

# Runs `find` on the paths on standard input, for the files written since `give.sh`. $1 is -prune, or -true to descend.
new_files() {
    local paths=() first
    while IFS= read -rd '' path; do paths+=("./$path"); done
    for ((first = 0; first < ${#paths[@]}; first += 500)); do
        find "${paths[@]:first:500}" "$1" -type f -cnewer "$GIT_DIR/given-at" "${@:2}" 2>/dev/null || true
    done
}

# Sets $now to the tree of the files as they are, apart from those in $scratch/left. $1 is the tree to compare with.
read_files() {
    local -x GIT_INDEX_FILE=$scratch/index
    cp -p "$GIT_DIR/index" "$GIT_INDEX_FILE"
    touch "$scratch/left"
    { printf '.\0'; while IFS= read -rd '' path; do printf ':(exclude,literal)%s\0' "$path"; done < "$scratch/left"; } |
        git add -A --pathspec-from-file=- --pathspec-file-nul
    [ ! -s "$scratch/wanted" ] || git update-index --add -z --stdin < "$scratch/wanted" || true # It fails in a submodule.
    [ ! -s "$scratch/left" ] || git --literal-pathspecs reset -q "$1" --pathspec-from-file="$scratch/left" --pathspec-file-nul
    # Git converts the line ends of a file that was committed against its attributes, even if nobody has changed it.
    git diff --cached --name-only -z --diff-filter=M -G$'\r' "$1" | while IFS= read -rd '' path; do
        ! git cat-file --filters "$1:$path" | cmp -s - "./$path" || git reset -q "$1" -- ":(literal)$path"
    done
    now=$(git write-tree)
}

# Lists in $scratch/left what cannot be read: repositories of their own, and the largest files beyond $MOST_BYTES in all.
leave_out() {
    git ls-files -z --modified --others --exclude-standard > "$scratch/touched"
    local most total
    for most in "$MOST_BYTES" 1000000 50000 0; do
        total=$(new_files -prune ! -size "+${most}c" -exec cat {} + < "$scratch/touched" | head -c $((MOST_BYTES + 1)) | wc -c)
        [ "$total" -gt "$MOST_BYTES" ] || break
    done
    new_files -prune -size "+${most}c" -print0 < "$scratch/touched" > "$scratch/left"
    git diff --cached --name-only -z refs/superagent/given | new_files -prune -size "+${MOST_BYTES}c" -print0 >> "$scratch/left"
    say_each large < "$scratch/left"
    while IFS= read -rd '' path; do
        [[ $path != */ ]] || { say repository "$path"; printf '%s\0' "${path%/}" >> "$scratch/left"; }
    done < "$scratch/touched"
}

# Sets $carried to the tree $3 with the difference from $1 to $2 made in it.
# The files in which that conflicts are listed in $scratch/overlaps, and are as $4 has them, or else as $2 has.
carry() {
    local before after onto
    { read -r before; read -r after; read -r onto; } < <(git rev-parse "$1^{tree}" "$2^{tree}" "$3^{tree}")
    : > "$scratch/overlaps"
    if [ "$onto" = "$before" ] || [ "$onto" = "$after" ]; then
        carried=$after
    elif [ "$before" = "$after" ]; then
        carried=$onto
    else
        local -x GIT_INDEX_FILE=$scratch/merged GIT_WORK_TREE=$scratch/files GIT_LITERAL_PATHSPECS=1
        rm -rf "$GIT_WORK_TREE" && mkdir "$GIT_WORK_TREE" && cd "$GIT_WORK_TREE"
        git read-tree "$onto"
        git -c merge.directoryRenames=false merge-recursive "$before" -- "$onto" "$after" > /dev/null || [ $? = 1 ]
        git diff --cached --name-only -z --diff-filter=U > "$scratch/overlaps"
        [ ! -s "$scratch/overlaps" ] || git reset -q "${4:-$after}" --pathspec-from-file="$scratch/overlaps" --pathspec-file-nul
        carried=$(git write-tree)
        cd "$OLDPWD"
    fi
}

# Forgets where HEAD has been, which `take.sh` reads.
forget_history() { rm -rf "$GIT_DIR/logs/HEAD" "$GIT_DIR/logs/refs/heads"; }
