cd "$job" || exit
unset SPARK_REMOTE
submit=${SPARK_HOME:+$SPARK_HOME/bin/}spark-submit
command -v "$submit" >/dev/null || { echo "omr: error: $submit is not found in a login shell; set SPARK_HOME there"; exit 1; }
"$submit" --name "$title" "$@" --deploy-mode client --class org.codehaus.janino.SimpleCompiler spark-internal \
    Pipe.java Pipe "$title" "$job"
