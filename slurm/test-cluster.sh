#!/usr/bin/env bash
# A real four-node Slurm on this machine, for tests. It lives in one folder, listens on loopback alone, and needs root.
#
#   test-cluster.sh install [VERSION...]   install Debian's Slurm, munge and MariaDB, and unpack other versions of Slurm
#   test-cluster.sh start | stop | status
#   test-cluster.sh env                    print the lines that point Slurm's commands at it
#   test-cluster.sh as USER COMMAND...     run a command as one of its ordinary users, alice or bob, or as root
#   test-cluster.sh up DAEMON              start one of: munge db dbd ctld n1 n2 n3 n4
#   test-cluster.sh down DAEMON [SIGNAL]
#
# CLUSTER_DIR is its folder. `start` also reads CLUSTER_SLURM (22.05, 24.11 or 26.05; by default Debian's own),
# CLUSTER_PORT (it and the next six are used), CLUSTER_ACCOUNTING=0 (no sacct), CLUSTER_EXTRA (lines for slurm.conf),
# CLUSTER_SHARE (more folders that its users must reach, one a line) and CLUSTER_BESIDE (the folder of a running cluster
# whose accounting it joins, under the name `other`). Versions are unpacked into CLUSTER_VERSIONS.
set -euo pipefail

script=$(realpath "$0")
here=$(dirname "$script")
dir=${CLUSTER_DIR:-/tmp/sentlm-slurm}
port=${CLUSTER_PORT:-16810}
accounting=${CLUSTER_ACCOUNTING:-1}
beside=${CLUSTER_BESIDE:-}
cluster=${beside:+other}
cluster=${cluster:-sentlm}
versions=${CLUSTER_VERSIONS:-/var/cache/sentlm-slurm}
declare -A suites=([22.05]=bookworm [24.11]=trixie [26.05]=forky)
declare -A users=([alice]=61001 [bob]=61002)
group=61000
nodes=(n1 n2 n3 n4)
daemons=(munge db dbd ctld "${nodes[@]}")
export SLURM_CONF=$dir/slurm.conf
callers_path=$PATH
PATH=$dir/bin:$PATH:/usr/sbin:/sbin

fail() {
    echo "test-cluster: $*" >&2
    exit 2
}

retry() {
    local deadline=$((SECONDS + 90))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

# A recorded pid is trusted only while that process still carries this cluster's SLURM_CONF.
pid_of() {
    local pid
    pid=$(cat "$dir/pid/$1" 2>/dev/null) && grep -qzxF "SLURM_CONF=$SLURM_CONF" "/proc/$pid/environ" 2>/dev/null && echo "$pid"
}
is_up() { pid_of "$1" >/dev/null; }
is_down() { ! is_up "$1"; }
listens() { [[ -n $(ss -Hltn "sport = :$1") ]]; }
sql() { mariadb --no-defaults --socket="$dir/db.sock" --execute="$1"; }
nodes_answer() { [[ $(sinfo -h -N -p main -t idle,mixed,allocated -o '%t' | grep -vc '\*') == "${#nodes[@]}" ]]; }
queue_is_empty() { [[ -z $(squeue -h) ]]; }

# Makes an empty folder stand in for a real one: each entry is a link to the real one's.
link_entries() { find "$1" -mindepth 1 -maxdepth 1 -exec ln -s -t "$2" {} +; }

# Opens the way to one folder through a closed one above it, such as /root, and to nothing else in there. The closed
# folder is covered by one of links, which lead through its real self, still closed, so that only root can follow them.
reveal() {
    local path="" real="" part parts
    IFS=/ read -ra parts <<<"${1#/}"
    for part in "${parts[@]}"; do
        path=$path/$part
        if [[ -d $path/.closed ]]; then
            real=$path/.closed
        elif [[ -n $real ]]; then
            real=$real/$part
            # What is no link was made for an earlier folder. Below one that is shared whole, all is real.
            ! mountpoint -q --nofollow "$path" || return 0
            [[ -L $path ]] || continue
            rm "$path"
            mkdir -m 711 "$path"
            if [[ $path == "$1" ]]; then mount --rbind "$real" "$path"; else link_entries "$real" "$path"; fi
        elif [[ -z $(find "$path" -maxdepth 0 -perm -o=x) ]]; then
            mount -t tmpfs -o mode=711 tmpfs "$dir/cover"
            mkdir "$dir/cover/.closed"
            mount --rbind "$path" "$dir/cover/.closed"
            mount --move "$dir/cover" "$path"
            real=$path/.closed
            link_entries "$real" "$path"
        fi
    done
}

# In a mount namespace of the cluster's own: its users exist, its nodes' names resolve, and its users reach the shared
# folders. The machine's accounts, files and modes stay as they are.
enter() {
    local name folder
    [[ $1 == mnt:* && $(readlink /proc/self/ns/mnt) != "$1" ]] || fail "this verb is for the script's own use."
    for name in passwd group hosts; do mount --bind "$dir/$name" "/etc/$name"; done
    while read -r folder; do reveal "$folder"; done <"$dir/shared"
    exec "${@:2}"
}
inside=(unshare --mount "$script" enter "$(readlink /proc/self/ns/mnt)")

run_as() {
    local user=$1
    shift
    [[ $user == root || -n ${users[$user]:-} ]] || fail "no user is named '$user'. Choose from: ${!users[*]}"
    [[ $user != root ]] || exec "${inside[@]}" env PATH="$callers_path" "$@"
    exec "${inside[@]}" setpriv --reuid="${users[$user]}" --regid="$group" --clear-groups \
        env HOME="$dir/home/$user" USER="$user" LOGNAME="$user" PATH="$callers_path" "$@"
}

launch() {
    local name=$1
    shift
    is_up "$name" && return
    setsid env -i PATH="$PATH" SLURM_CONF="$SLURM_CONF" CLUSTER_DIR="$dir" "$@" </dev/null >>"$dir/log/$name.out" 2>&1 &
    echo $! >"$dir/pid/$name"
}

up() {
    case $1 in
    munge)
        launch munge munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.sock" \
            --pid-file="$dir/munged.pid" --seed-file="$dir/munge.seed"
        retry munge --no-input --socket="$dir/munge.sock"
        ;;
    db)
        local options=(--no-defaults --user=root --datadir="$dir/db" --tmpdir="$dir/state" --innodb-log-file-size=16M)
        [[ -d $dir/db ]] || mariadb-install-db "${options[@]}" --skip-test-db >"$dir/log/db-install.out" 2>&1
        launch db mariadbd "${options[@]}" --socket="$dir/db.sock" --bind-address=127.0.0.1 --port=$((port + 2)) \
            --innodb-flush-log-at-trx-commit=0 --innodb-lock-wait-timeout=900
        retry sql "create user if not exists slurm@localhost identified by 'slurm';
                   grant all on slurm_acct_db.* to slurm@localhost"
        ;;
    dbd)
        launch dbd "${inside[@]}" slurmdbd -D
        retry sacctmgr -n show cluster
        ;;
    ctld)
        launch ctld "${inside[@]}" slurmctld -D
        retry scontrol show partition
        ;;
    n[1-4])
        # shellcheck disable=SC2016
        launch "$1" unshare --uts "${inside[@]}" sh -c \
            'hostname "$1" && exec slurmd -D -N "$1" -d "$(command -v slurmstepd)"' sh "$1"
        ;;
    *) fail "no daemon is named '$1'. Choose from: ${daemons[*]}" ;;
    esac || fail "$1 did not start. See $dir/log/$1.out"
}

down() {
    local pid
    if pid=$(pid_of "$1"); then
        kill "-${2:-TERM}" "$pid"
        retry is_down "$1" || kill -KILL "$pid"
    fi
    rm -f "$dir/pid/$1"
}

# Slurm binds to the address of the host's name, so that address decides whether the cluster is private.
refuse_unless_private() {
    local addresses
    addresses=$(getent ahosts "$(hostname)" | cut -d' ' -f1 | sort -u)
    if [[ -z $addresses ]] || grep -qvE '^(127\.|::1$)' <<<"$addresses"; then
        fail "the name $(hostname) resolves to '${addresses//$'\n'/ }', so Slurm would listen beyond loopback." \
            "Map the name to 127.0.0.1 in /etc/hosts."
    fi
}

stop_unless_private() {
    local open
    open=$(ss -Hltn "sport >= :$port and sport <= :$((port + 6))" | awk '$4 !~ /^(127\.|\[::1\])/ {print $4}')
    [[ -z $open ]] || { stop; fail "stopped again, since it listened on ${open//$'\n'/ }"; }
}

is_debians_own() { [[ $(/usr/sbin/slurmd -V 2>/dev/null) == *" $1"* ]]; }

install_slurm() {
    local version
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends \
        slurmctld slurmd slurm-client slurmdbd munge mariadb-server iproute2 debian-archive-keyring
    for version in "$@"; do
        [[ -n ${suites[$version]:-} ]] || fail "there is no Slurm '$version'. Choose from: ${!suites[*]}"
        is_debians_own "$version" || [[ -d $versions/$version/bin ]] ||
            "$here/unpack-slurm.sh" "${suites[$version]}" "$versions/$version"
    done
}

# Links the commands of the chosen Slurm into the cluster's folder, unless it is Debian's own.
choose_slurm() {
    local version=${CLUSTER_SLURM:-} found
    rm -f "$dir"/{bin,plugins,cgroup.conf}
    echo "$version" >"$dir/version"
    if [[ -z $version ]] || is_debians_own "$version"; then
        command -v slurmctld >/dev/null || fail "Slurm is not installed. Run: $0 install"
        return
    fi
    [[ -d $versions/$version/bin ]] || fail "Slurm $version is not unpacked. Run: $0 install $version"
    found=$("$versions/$version/bin/slurmd" -V)
    [[ $found == *" $version"* ]] || echo "test-cluster: Debian's ${suites[$version]} now has $found" >&2
    ln -s "$versions/$version"/{bin,plugins} "$dir"
    echo CgroupPlugin=disabled >"$dir/cgroup.conf"
}

# The checkout, and the Python environments that tests and users launch from.
shared_folders() {
    local python
    dirname "$here"
    for python in "$here/../.venv/bin/python" python3; do
        "$python" -c 'import sys; print(sys.prefix, sys.base_prefix, sep="\n")' 2>/dev/null || true
    done
    [[ -z ${CLUSTER_SHARE:-} ]] || echo "$CLUSTER_SHARE"
}

configure_users() {
    local user folder
    # Of a shared folder that is itself closed, the folders in it are shared.
    shared_folders | xargs -d '\n' realpath | while read -r folder; do
        find "$folder" -maxdepth 1 -type d \( -samefile "$folder" -perm -o=x -prune -o ! -samefile "$folder" \) -print
    done | sort -u >"$dir/shared"
    cp /etc/passwd "$dir/passwd"
    { cat /etc/group && echo "lab:x:$group:"; } >"$dir/group"
    for user in "${!users[@]}"; do
        echo "$user:x:${users[$user]}:$group::$dir/home/$user:/bin/bash" >>"$dir/passwd"
        install -d -o "${users[$user]}" -g "$group" "$dir/home/$user"
    done
}

configure() {
    local plugins=() munge=${beside:-$dir}/munge.sock dbd_port=$((port + 1))
    [[ -z $beside ]] || dbd_port=$(sed -n 's/^DbdPort=//p' "$beside/slurmdbd.conf")
    [[ ! -e $dir/plugins ]] || plugins=("PluginDir=$dir/plugins")
    mkdir -p "$dir"/{log,pid,state,dev,cover}
    configure_users
    cp "$here/test-rules.lua" "$dir/job_submit.lua"
    # shellcheck disable=SC2016
    printf '#!/bin/sh\necho "$*" >>%q\n' "$dir/mailbox" >"$dir/mail"
    chmod +x "$dir/mail"
    [[ -f $dir/munge.key ]] || (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
    for gpu in "$dir"/dev/gpu{0,1}; do [[ -e $gpu ]] || mknod "$gpu" c 1 3; done
    echo "Name=gpu Type=fake File=$dir/dev/gpu[0-1]" >"$dir/gres.conf"
    { cat /etc/hosts && printf '127.0.0.1 %s\n' "${nodes[@]}"; } >"$dir/hosts"

    (umask 077 && printf '%s\n' >"$dir/slurmdbd.conf" \
        "${plugins[@]}" SlurmUser=root "PidFile=$dir/slurmdbd.pid" AuthType=auth/munge "AuthInfo=socket=$dir/munge.sock" \
        DbdHost=localhost "DbdPort=$((port + 1))" CommunicationParameters=NoInAddrAny \
        StorageType=accounting_storage/mysql StorageHost=127.0.0.1 "StoragePort=$((port + 2))" \
        StorageUser=slurm StoragePass=slurm)

    {
        printf '%s\n' "ClusterName=$cluster" SlurmUser=root "MailProg=$dir/mail" MpiDefault=none \
            JobSubmitPlugins=lua "${plugins[@]}" \
            "SlurmctldHost=$(hostname -s)(127.0.0.1)" "SlurmctldPort=$port" \
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny \
            "StateSaveLocation=$dir/state" "SlurmctldPidFile=$dir/slurmctld.pid" \
            "SlurmdSpoolDir=$dir/spool/%n" "SlurmdPidFile=$dir/slurmd-%n.pid" "SlurmdLogFile=$dir/log/%n.log"
        # No cgroups, which a container may not have: memory is enforced by polling. Nodes claim CPUs they lack.
        printf '%s\n' ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/linux \
            JobAcctGatherFrequency=task=5 JobAcctGatherParams=OverMemoryKill SlurmdParameters=config_overrides \
            SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=1000 GresTypes=gpu
        # Shorter waits than a site's. cred_expire is how long a requeued job sits out.
        printf '%s\n' AuthType=auth/munge "AuthInfo=socket=$munge,cred_expire=10" KillWait=10 \
            SlurmdTimeout=30 ReturnToService=2 SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=5 \
            PreemptType=preempt/partition_prio PreemptMode=REQUEUE
        if [[ $accounting == 1 ]]; then
            printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
                "AccountingStoragePort=$dbd_port" "AccountingStoragePass=$munge" \
                AccountingStorageTRES=gres/gpu AccountingStorageEnforce=associations,limits,qos
        fi
        for node in "${nodes[@]}"; do
            mkdir -p "$dir/spool/$node"
            echo "NodeName=$node NodeAddr=127.0.0.1 Port=$((port + 2 + ${node#n}))" \
                CPUs=4 RealMemory=8000 Gres=gpu:fake:2 Features=fast
        done
        echo "PartitionName=main Nodes=ALL MaxTime=2-0 PriorityTier=10 PreemptMode=OFF Default=YES"
        echo "PartitionName=scavenge Nodes=ALL MaxTime=2-0 PriorityTier=1 PreemptMode=REQUEUE"
        echo "${CLUSTER_EXTRA:-}"
    } >"$SLURM_CONF"
}

start() {
    is_up ctld && return
    refuse_unless_private
    [[ $(id -u) == 0 ]] || fail "it needs root, to give each node its own host name."
    ! listens "$port" || fail "port $port is in use. Set CLUSTER_PORT to a free one."
    umask 022
    mkdir -p "$dir"
    choose_slurm
    configure
    [[ -n $beside ]] || up munge
    if [[ $accounting == 1 ]]; then
        [[ -n $beside ]] || { up db && up dbd; }
        # Each fails where an earlier start has done it.
        for entry in "cluster $cluster" "account lab cluster=$cluster" "user alice,bob account=lab cluster=$cluster"; do
            # shellcheck disable=SC2086
            "${inside[@]}" sacctmgr --immediate add $entry >/dev/null 2>&1 || true
        done
    fi
    for name in ctld "${nodes[@]}"; do up "$name"; done
    retry nodes_answer || { stop; fail "the nodes did not come up. See $dir/log"; }
    stop_unless_private
}

stop() {
    if is_up ctld; then
        squeue -h -o %F | sort -u | xargs -r scancel || true
        retry queue_is_empty || true
    fi
    for name in "${nodes[@]}" ctld dbd db munge; do down "$name"; done
}

print_environment() {
    printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$dir/bin"
}

case ${1:-} in
install) install_slurm "${@:2}" ;;
start)
    start
    print_environment
    ;;
stop) stop ;;
status) for name in "${daemons[@]}"; do echo "$name $(pid_of "$name" || echo down)"; done ;;
env) print_environment ;;
as) run_as "${2:-}" "${@:3}" ;;
enter) enter "${@:2}" ;;
up) up "${2:-}" ;;
down) down "${2:-}" "${3:-}" ;;
*)
    sed -n '2,14s/^# \{0,1\}//p' "$0"
    exit 2
    ;;
esac
