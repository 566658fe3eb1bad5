#!/usr/bin/env bash
# Traces a program with conda-forge's loader and PoCL: first on this machine's glibc, then on glibc 2.17.
# It needs micromamba, and the command that tests/install.sh has packaged.
set -euo pipefail
# shellcheck source=scripts/setup.bash
source "$(dirname "$0")/../scripts/setup.bash"

prefix=$(realpath -m "$target/conda-opencl")
[[ -e $prefix ]] ||
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
        ocl-icd pocl-cpu binutils sysroot_linux-64=2.17
old=$prefix/x86_64-conda-linux-gnu/sysroot
PATH=$(realpath "$target/x86_64-unknown-linux-gnu/${PACKAGE_PROFILE:-quick}"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_CACHE_HOME=$scratch/cache

# Takes a text, and a command that must print it.
prints() {
    "${@:2}" >output 2>&1 || true
    grep -qF -- "$1" output || { echo "no \"$1\" in:" && cat output && exit 1; }
}

cc -g -c "$root/examples/race.c"
cc race.o -o race "--sysroot=$old" -B "$old/usr/lib64" "$prefix/lib/libOpenCL.so.1" "-Wl,-rpath,$prefix/lib"
prints "$prefix/etc/OpenCL/vendors" env CONDA_PREFIX="$prefix" cltrace doctor
grep -A9 "Loader of the conda" output | grep -q "ok .*pocl.icd"
prints 'examples/race.c:39' cltrace record -- ./race
prints "$prefix/lib/libOpenCL.so" ldd race
echo "conda's loader: ok"

# PoCL runs the linker, which must then be conda's too.
PATH=$prefix/bin:$PATH
# shellcheck disable=SC2016
on_old_glibc=(unshare --map-root-user --mount sh -c 'mount --rbind "$0" /lib64 && LD_LIBRARY_PATH=/lib64:$1 exec "$2" $3'
    "$old/lib64" "$prefix/lib")
prints 'version 2.17' "${on_old_glibc[@]}" /lib64/libc.so.6
prints '0 failed;' "${on_old_glibc[@]}" cltrace 'record -o old.cltrace --sanitize --replayable -- ./race'
prints 'examples/race.c:39' "${on_old_glibc[@]}" cltrace 'errors old.cltrace'
grep -q '^1 error;' output
prints 'Median device time' "${on_old_glibc[@]}" cltrace 'replay old.cltrace'
echo "glibc 2.17: ok"
