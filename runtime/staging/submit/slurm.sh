cd "$job" || exit
command -v srun >/dev/null || { echo "omr: error: srun is not on the PATH of a login shell; add it there"; exit 1; }
# Each partition is a job of its own, so they start as nodes come free, and a lost node takes only one.
run() {
    step=$1 record=$2
    shift 2
    { cat omr-worker; echo; sed -n "${record}p" records; } |
        srun --nodes=1 --ntasks=1 "--job-name=$title" --mpi=none --chdir=/ "$@" \
            /bin/sh -c "$(cat bootstrap.sh)" sh "$workers" "$step" slurm
}
for record in $(seq "$(wc -l <records)"); do
    run map "$record" "$@" &
done
wait
run reduce 1 "$@"
