# What `make install` adds.
. ./use.sh
clang=$(omr config --clang)
export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig
$clang $(pkg-config --cflags openmr) sum.c $(pkg-config --libs openmr) -o by-pkg-config
distributes ./by-pkg-config

for compiler in "$clang" omr-cc; do
    rm -rf build
    CC=$compiler cmake -G Ninja -B build
    cmake --build build
    distributes build/sum
done
CC=gcc cmake -B with-gcc 2>complaint && exit 1
grep -q 'OpenMR has no plugin' complaint

for page in omr-cc omr-c++; do man $page | grep fomr-targets; done
man omr-report | grep Perfetto
man omr-data-put | grep NumPy

set +u
. "$PREFIX/share/bash-completion/completions/omr"
COMP_WORDS=(omr do) COMP_CWORD=1
_omr omr do omr
test "${COMPREPLY[*]}" = doctor
grep -q doctor "$PREFIX"/share/zsh/*/_omr
grep -q doctor "$PREFIX/share/fish/vendor_completions.d/omr.fish"
