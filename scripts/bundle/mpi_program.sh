#!/bin/sh
# Runs the Open MPI program of this file's name, and tells it where it is installed now.
# On another host, prted may be started with no environment at all.
case $0 in
/*) home=${0%/bin/*} ;;
*) home=$(CDPATH='' cd "$(dirname "$0")/.." && pwd) ;;
esac
export OPAL_PREFIX="$home" PRTE_PREFIX="$home" PMIX_PREFIX="$home"
# Slurm would look for a bare name in a PATH that it need not have been given.
export PRTE_MCA_prte_launch_agent="${PRTE_MCA_prte_launch_agent:-$home/bin/prted}"
# Open MPI does not start without these two. The shell has a PATH of its own to offer.
export PATH HOME="${HOME:-$(getent passwd "$(id -u)" | cut -d: -f6)}"
exec "$home/libexec/${0##*/}" "$@"
