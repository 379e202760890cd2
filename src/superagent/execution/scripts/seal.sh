# Has git ignore what `setup` has made, which may be too much to read whenever the change is taken.
cd repo
git -c core.quotePath=false ls-files --others --exclude-standard --directory |
    sed 's/[][*?\\]/\\&/g; s|^|/|' > .git/made-by-setup
cat .git/made-by-setup >> .git/info/exclude
