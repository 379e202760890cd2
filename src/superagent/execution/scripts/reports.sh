# Prints how long the last run of tests took, and whether it has left files. Then come the reports that it has written
# (JUnit XML, or JSON in $AREA/report.json), each after a NUL.
took=$([ ! -f tests-took ] || tail -c 20 tests-took | tr -dc '0-9.,')
printf '%s %s' "$took" "$(ls -A proof-files 2>/dev/null | head -c 1)"
{ find . \( -name .git -o -name node_modules -o -name .venv -o -path ./home \) -prune -o \
    \( -name '*.xml' -o -path ./report.json \) -type f ! -size +15000k -print0 2>/dev/null || true; } |
    while IFS= read -r -d '' file; do
        if [ ! "$file" -ot tests-began ] && grep -qsE '<testcase|^\{' "$file"; then
            printf '\0'
            cat "$file"
            touch -t 200001010000 "$file" # The next run must not take it for its own.
        fi
    done
