# Notes the Workspace's files as those that the Worker is given, on the commit $COMMIT.
read_files HEAD
git update-ref refs/superagent/given "$now"
git update-ref refs/superagent/start "$COMMIT"
forget_history
touch "$GIT_DIR/given-at"
