# What every installation must do.
distributes() {
    rm -f stats
    test "$(OMR_ENGINE=processes OMR_STRICT=1 OMR_STATS=stats "$1")" = 499500
    grep -q '"engine":"processes"' stats
}
test "$(id -u)" != 0
sed 's/parallel for OMR_MAPREDUCE/mapreduce for/' sum.c >tagged.c
omr-cc -O2 tagged.c -o in-c
distributes ./in-c
omr-c++ -O2 -x c++ tagged.c -o in-cxx
distributes ./in-cxx
$(omr config --clang) -fopenmp -fpass-plugin="$(omr config --plugin)" $(omr config --cflags) sum.c $(omr config --libs) -o plain
distributes ./plain
OMR_ENGINE=processes omr doctor
