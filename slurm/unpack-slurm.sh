#!/usr/bin/env bash
# Unpacks the Slurm of one Debian release, with the libraries of that release, into a folder. Nothing is installed.
#
#   unpack-slurm.sh SUITE FOLDER         the commands are then in FOLDER/bin, and the plugins in FOLDER/plugins
set -euo pipefail
umask 022

suite=$1
folder=$(realpath -m "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work" # apt downloads as a user of its own

# An apt with empty state of its own, at this machine's mirror, downloads the packages with all that they depend on.
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | head -n 1)
[[ -n $mirror ]] || { echo "unpack-slurm: apt knows no Debian mirror. Run apt-get update first." >&2; exit 2; }
mkdir -p "$work"/{lists/partial,archives/partial,sources.d}
touch "$work/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/sources.list"
private_apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/sources.d" \
        -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work" "$@"
}
private_apt update
private_apt install --yes --download-only --no-install-recommends slurmctld slurmd slurmdbd slurm-client patchelf

mkdir -p "$folder"
for package in "$work"/archives/{slurm,lib,zlib,patchelf}*.deb; do dpkg --extract "$package" "$folder"; done

# The programs are pointed at the unpacked loader and libraries, so that they need no variable that jobs would inherit.
libraries=$folder/usr/lib/$(uname -m)-linux-gnu
loader=$(find "$libraries" -maxdepth 1 -name 'ld-linux*' -print -quit)
edit_elf() { "$loader" --library-path "$libraries" "$folder/usr/bin/patchelf" "$@"; }
for plugin in "$libraries"/slurm-wlm/*.so; do edit_elf --remove-rpath "$plugin"; done
ln -sfn "$libraries/slurm-wlm" "$folder/plugins"

rm -rf "$folder/bin.new" "${folder:?}/bin"
mkdir "$folder/bin.new"
for name in sacct sacctmgr salloc sbatch scancel scontrol sdiag sinfo squeue srun slurmctld slurmd slurmdbd slurmstepd; do
    program=$(find "$folder"/usr/{bin,sbin} -type f \( -name "$name" -o -name "$name-wlm" \) -print -quit)
    edit_elf --set-interpreter "$loader" --force-rpath --set-rpath "$libraries:$libraries/slurm-wlm" "$program"
    ln -s "$program" "$folder/bin.new/$name"
done
mv "$folder/bin.new" "$folder/bin" # last: it says that the folder is whole
