# Prints the result $NAME that an earlier Proof has kept, if there is one.
cat "$RESULTS/$NAME" 2>/dev/null || true
