# Prints the name and the base64 of each picture that tests have left, each after a NUL.
# Only the first 6 of up to 2 MB have their content.
count=0
find proof-files -type f \( -iname '*.png' -o -iname '*.jpg' -o -iname '*.jpeg' -o -iname '*.gif' -o -iname '*.webp' \) |
    LC_ALL=C sort | head -n 50 | while IFS= read -r file; do
        printf '\0%s\0' "${file#proof-files/}"
        if [ -r "$file" ] && [ "$(wc -c < "$file")" -le 2000000 ] && [ $((count += 1)) -le 6 ]; then
            base64 < "$file"
        fi
    done
