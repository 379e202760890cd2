# Replaces the content of $FILE in the checkout by standard input.
cat > "repo/$FILE"
