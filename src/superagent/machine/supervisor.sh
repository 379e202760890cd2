# The first process of a sandbox. It carries out the orders on its standard input, each of which ends in a NUL.
#
# Every command has a number, which is set as its limit on file locks. The kernel no longer enforces that limit, every
# child inherits it, and none can raise it. So it marks all of a command's processes, however they have detached.
set -m # Without job control, a background command would ignore SIGINT.
echo 500 2>/dev/null >/proc/self/oom_score_adj # If the host runs out of memory, the kernel then picks from here.

# run NUMBER SCRIPT NAME=VALUE...
run() {
    (
        set -m
        exec 3>"/.pipes/$1.code"
        (ulimit -x "$1" && export "${@:3}" && exec "$BASH" -c "$2" bash) <"/.pipes/$1.in" >"/.pipes/$1.out" 2>&1 3>&-
        echo $? >&3
    ) </dev/null &
    disown
}

# keep NUMBER... kills the processes of every other command.
keep() {
    local again file limits
    for _ in {1..10}; do
        again=
        for file in /proc/[0-9]*/limits; do
            limits=
            read -rd '' limits <"$file"
            [[ $limits =~ file\ locks\ +[0-9]+\ +([0-9]+) && " $* " != *" ${BASH_REMATCH[1]} "* ]] || continue
            kill -9 "${file//[^0-9]/}" && again=yes
        done
        [ -n "$again" ] || return 0
    done
}

echo ready
exec >/dev/null 2>&1 # Nobody reads on, and programs made for Docker write their logs to /proc/1/fd/1.
while IFS= read -rd '' order; do
    eval "$order"
done
