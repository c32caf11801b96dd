cd "$job" || exit
fail() { echo "omr: error: $*"; exit 1; }
hadoop=${HADOOP_HOME:+$HADOOP_HOME/bin/}hadoop
command -v "$hadoop" >/dev/null || fail "$hadoop is not found; set HADOOP_HOME"
home=${HADOOP_HOME:-$(dirname "$(readlink -f "$(command -v hadoop)")")/..}
for streaming in "$home"/share/hadoop/tools/lib/hadoop-streaming*.jar "$HADOOP_MAPRED_HOME"/hadoop-streaming*.jar \
    /usr/lib/hadoop-mapreduce/hadoop-streaming*.jar ""; do
    [ -n "$streaming" ] || fail "there is no hadoop-streaming jar under $home; set HADOOP_HOME"
    [ -f "$streaming" ] && break
done
# Ending the client does not end its job.
trap '"$hadoop" org.apache.hadoop.mapred.JobClient "$@" -kill "$(grep -o "job_[0-9_]*" log | head -n 1)"' TERM
# The records come with the job's private files. Through this path the client and each task find their own copy.
"$hadoop" jar "$streaming" -D "mapreduce.job.name=$title" -D mapreduce.client.progressmonitor.pollinterval=500 \
    -D mapreduce.job.reduce.slowstart.completedmaps=1 "$@" -files omr-worker,records \
    -inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -input file:///proc/self/cwd/records \
    -outputformat org.apache.hadoop.mapred.lib.NullOutputFormat -output file:///proc/self/cwd/output \
    -mapper "./omr-worker map hadoop" -reducer "./omr-worker reduce hadoop" -numReduceTasks 1
