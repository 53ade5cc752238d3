#!/usr/bin/env bash
# A real four-node Slurm on this machine, for tests. It lives in one folder, listens on loopback alone, and needs root.
#
#   test-cluster.sh install              install Debian's Slurm, munge and MariaDB
#   test-cluster.sh start | stop | status
#   test-cluster.sh env                  print the line that points Slurm's commands at it
#   test-cluster.sh up DAEMON            start one of: munge db dbd ctld n1 n2 n3 n4
#   test-cluster.sh down DAEMON [SIGNAL]
#
# Settings, read by `start`: CLUSTER_DIR, CLUSTER_PORT (it and the next six are used), CLUSTER_ACCOUNTING=0 (no sacct),
# and CLUSTER_EXTRA (more lines for slurm.conf).
set -euo pipefail

dir=${CLUSTER_DIR:-/tmp/sentlm-slurm}
port=${CLUSTER_PORT:-16810}
accounting=${CLUSTER_ACCOUNTING:-1}
nodes=(n1 n2 n3 n4)
daemons=(munge db dbd ctld "${nodes[@]}")
export SLURM_CONF=$dir/slurm.conf
PATH=$PATH:/usr/sbin:/sbin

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

launch() {
    local name=$1
    shift
    is_up "$name" && return
    setsid env -i PATH="$PATH" SLURM_CONF="$SLURM_CONF" "$@" </dev/null >>"$dir/log/$name.out" 2>&1 &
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
        local options=(--no-defaults --user=root --datadir="$dir/db" --innodb-log-file-size=16M)
        [[ -d $dir/db ]] || mariadb-install-db "${options[@]}" --skip-test-db >"$dir/log/db-install.out" 2>&1
        launch db mariadbd "${options[@]}" --socket="$dir/db.sock" --bind-address=127.0.0.1 --port=$((port + 2)) \
            --innodb-flush-log-at-trx-commit=0 --innodb-lock-wait-timeout=900
        retry sql "create user if not exists slurm@localhost identified by 'slurm';
                   grant all on slurm_acct_db.* to slurm@localhost"
        ;;
    dbd)
        launch dbd slurmdbd -D
        retry sacctmgr -n show cluster
        ;;
    ctld)
        launch ctld slurmctld -D
        retry scontrol show partition
        ;;
    n[1-4])
        # Each node has its own host name, and its own view of /etc/hosts in which all the names resolve.
        # shellcheck disable=SC2016
        launch "$1" unshare --uts --mount sh -c \
            'hostname "$1" && mount --bind "$2" /etc/hosts && exec slurmd -D -N "$1"' sh "$1" "$dir/hosts"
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

configure() {
    mkdir -p "$dir"/{log,pid,state,dev}
    [[ -f $dir/munge.key ]] || (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
    for gpu in "$dir"/dev/gpu{0,1}; do [[ -e $gpu ]] || mknod "$gpu" c 1 3; done
    echo "Name=gpu Type=fake File=$dir/dev/gpu[0-1]" >"$dir/gres.conf"
    { cat /etc/hosts && printf '127.0.0.1 %s\n' "${nodes[@]}"; } >"$dir/hosts"

    (umask 077 && printf '%s\n' >"$dir/slurmdbd.conf" \
        SlurmUser=root "PidFile=$dir/slurmdbd.pid" AuthType=auth/munge "AuthInfo=socket=$dir/munge.sock" \
        DbdHost=localhost "DbdPort=$((port + 1))" CommunicationParameters=NoInAddrAny \
        StorageType=accounting_storage/mysql StorageHost=127.0.0.1 "StoragePort=$((port + 2))" \
        StorageUser=slurm StoragePass=slurm)

    {
        printf '%s\n' ClusterName=sentlm SlurmUser=root MailProg=/bin/true MpiDefault=none \
            "SlurmctldHost=$(hostname -s)(127.0.0.1)" "SlurmctldPort=$port" \
            CommunicationParameters=NoInAddrAny,NoCtldInAddrAny \
            "StateSaveLocation=$dir/state" "SlurmctldPidFile=$dir/slurmctld.pid" \
            "SlurmdSpoolDir=$dir/spool/%n" "SlurmdPidFile=$dir/slurmd-%n.pid" "SlurmdLogFile=$dir/log/%n.log"
        # No cgroups, which a container may not have: memory is enforced by polling. Nodes claim CPUs they lack.
        printf '%s\n' ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/linux \
            JobAcctGatherFrequency=task=5 JobAcctGatherParams=OverMemoryKill SlurmdParameters=config_overrides \
            SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=1000 GresTypes=gpu
        # Shorter waits than a site's. cred_expire is how long a requeued job sits out.
        printf '%s\n' AuthType=auth/munge "AuthInfo=socket=$dir/munge.sock,cred_expire=10" KillWait=10 \
            SlurmdTimeout=30 ReturnToService=2 SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=5 \
            PreemptType=preempt/partition_prio PreemptMode=REQUEUE
        if [[ $accounting == 1 ]]; then
            printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
                "AccountingStoragePort=$((port + 1))" "AccountingStoragePass=$dir/munge.sock" \
                AccountingStorageTRES=gres/gpu AccountingStorageEnforce=associations,limits,qos
        fi
        for node in "${nodes[@]}"; do
            mkdir -p "$dir/spool/$node"
            echo "NodeName=$node NodeAddr=127.0.0.1 Port=$((port + 2 + ${node#n})) CPUs=4 RealMemory=8000 Gres=gpu:fake:2"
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
    command -v slurmctld >/dev/null || fail "Slurm is not installed. Run: $0 install"
    ! listens "$port" || fail "port $port is in use. Set CLUSTER_PORT to a free one."
    configure
    up munge
    if [[ $accounting == 1 ]]; then
        up db
        up dbd
        sacctmgr --immediate add cluster sentlm >/dev/null 2>&1 || true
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

case ${1:-} in
install)
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends \
        slurmctld slurmd slurm-client slurmdbd munge mariadb-server iproute2
    ;;
start)
    start
    printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
    ;;
stop) stop ;;
status) for name in "${daemons[@]}"; do echo "$name $(pid_of "$name" || echo down)"; done ;;
env) printf 'export SLURM_CONF=%q\n' "$SLURM_CONF" ;;
up) up "${2:-}" ;;
down) down "${2:-}" "${3:-}" ;;
*)
    sed -n '2,11s/^# \{0,1\}//p' "$0"
    exit 2
    ;;
esac
