# Runs $PROOF_COMMAND in $PROOF_FOLDER, line by line, and marks in the output how each line has ended.
export PROOF_FILES=$AREA/proof-files PROOF_LINE=0
[ -z "$PROOF_BEGINS" ] || rm -rf "$PROOF_FILES"
mkdir -p "$PROOF_FILES"
touch "$AREA/tests-began"
# pytest then writes a report unless its command names one, and a file that it cannot load does not stop the others.
export PYTEST_ADDOPTS=${PYTEST_ADDOPTS-}' "--junitxml=$AREA/pytest$PWD-$PROOF_LINE.xml" --continue-on-collection-errors'
cd "./$PROOF_FOLDER" || exit 125
proof_rest=$PROOF_COMMAND$'\n' proof_line= proof_code=0
unset PROOF_COMMAND PROOF_FOLDER PROOF_BEGINS

# A loop, a quotation or a line that ends in a backslash goes on over several lines.
proof_goes_on() { [[ $1 == *\\$'\n' || -n $(bash -n 2>&1 <<< "$1" || :) ]]; }

exec 8>&1
TIMEFORMAT=%R
{ time { (
    set -E -o pipefail
    trap 'printf "\036failed %s\036" "$BASH_COMMAND" >&8' ERR
    while [ -n "$proof_rest" ]; do
        proof_line+=${proof_rest%%$'\n'*}$'\n'
        proof_rest=${proof_rest#*$'\n'}
        if [[ $proof_line =~ ^[[:space:]]*(#|$) ]]; then
            proof_line=
        elif [ -z "$proof_rest" ] || ! proof_goes_on "$proof_line"; then
            # Each line sees the `$?` of the one before it. One with a syntax error never sets its own.
            proof_last=$proof_code proof_code=2 PROOF_LINE=$((PROOF_LINE + 1))
            eval "(exit $proof_last) && :"$'\n'"$proof_line"'proof_code=$?'
            printf '\036line %s %s\036' "$proof_code" "$proof_line" >&8
            proof_line=
        fi
    done
) 2>&8; }; } 2> "$AREA/tests-took"
