# Prints the commit of the cached build, that of $COMMIT if there is one and else the newest, and then what it has read.
cd "$CACHE"
entry=$KEY-$COMMIT
[ -d "$entry" ] || entry=$(ls -td "$KEY"-* 2>/dev/null | head -n 1)
if [ -d "$entry" ]; then
    printf '%s\0' "${entry#"$KEY"-}"
    cat "$entry/inputs"
fi
