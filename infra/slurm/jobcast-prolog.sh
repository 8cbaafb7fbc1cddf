#!/bin/sh
# Gives a job with a soft limit its whole request back. It needs Slurm's commands, and nothing of jobcast.
#
#   PrologSlurmctld=/etc/slurm/jobcast-prolog.sh    in slurm.conf: for each job, before it begins
#   jobcast-prolog.sh --running                     for every running job that the prolog missed, as from cron
#   jobcast-prolog.sh --all                         the same, and for every waiting job
#
# The record is at the start of the job's AdminComment, which no user can write. Its times are minutes:
#
#   jobcast: request=600 soft=15 restarts=0;
#
# A limit that is neither of the two is someone's own edit, and stays. soft=0 says that this script has done its work.

# slurmctld gives its prolog no PATH. Add the folder of squeue and scontrol if it is not here.
FOLDERS=/usr/bin:/bin:/usr/local/bin

# The site's own prolog, if this file or link exists. A second PrologSlurmctld line is not safe: Slurm begins the
# job as soon as either script ends.
NEXT=${0%/*}/jobcast-prolog.next

FIELDS='JobID:0|,ArrayJobID:0|,ArrayTaskID:0|,State:0|,TimeLimit:0|,Requeue:0|,UserName:0|,Account:0|,Partition:0|'
FIELDS="$FIELDS,QOS:0|,tres-alloc:0|,admin_comment:0"
SENT_BACK=3
tries=3

prepare() {
    if [ -z "$SLURM_CONF" ] && [ -r "${0%/*}/slurm.conf" ]; then export SLURM_CONF="${0%/*}/slurm.conf"; fi
    export PATH="$FOLDERS${PATH:+:$PATH}" LC_ALL=C SLURM_TIME_FORMAT=%s
    set -f
}

say() {
    echo "jobcast-prolog: $*" >&2
    logger -t jobcast-prolog -- "$*" 2>/dev/null
}

# A command that hangs would hold the job while its short limit runs out.
slurm() (
    while ! said=$(timeout -k 1 15 "$@" </dev/null); do
        tries=$((tries - 1))
        [ "$tries" -gt 0 ] || exit 1
        sleep 1
    done
    printf '%s\n' "$said"
)

MINUTES='function minutes(text, n, part) {
    n = split(text, part, /[-:]/)
    return n < 2 ? -1 : part[n - 1] + 60 * (n > 2 ? part[n - 2] : 0) + 1440 * (n > 3 ? part[1] : 0)
}'

# Turns squeue's lines into those of the jobs that have a record. None of the fields holds a user's own text.
with_records() {
    awk -F '|' -v OFS='|' "$MINUTES"'
        $12 ~ /^jobcast: request=[1-9][0-9]* soft=[0-9]+ restarts=[0-9]+;/ {
            # The last task of an array has the number of the array, which scontrol would take for all its tasks.
            tasks = $3; sub(/%.*/, "", tasks)
            id = tasks ~ /^[0-9]/ ? $2 "_" tasks : $1
            split($12, word, /[= ]/)
            print $1, id, $4, minutes($5), word[3], word[5], $6, $7, $8, $9, $10, $11
        }'
}

read_job() {
    IFS='|' read -r number id state limit request soft requeue user account partition qos tres
}

look() {
    shown=$(slurm squeue --noheader --local --all --noconvert --states=all "--jobs=$SLURM_JOB_ID" "--Format=$FIELDS") ||
        return 1
    case $shown in *'|jobcast: '*) ;; *) id= && return 0 ;; esac
    read_job <<EOF
$(printf '%s\n' "$shown" | with_records | grep "^$SLURM_JOB_ID|")
EOF
    return 0
}

# The rules of the job's partition, of its QOS and the partition's, and of its account and those above it.
rules() {
    own=$(slurm scontrol --oneliner --all show partition "$partition") || return 1
    printf '%s\n' "$own"
    case $account in '' | '(null)') return 0 ;; esac
    own_qos=$(printf '%s\n' "$own" | sed -n 's/.* QoS=\([^ ]*\).*/\1/p')
    own=$(slurm scontrol --oneliner show assoc_mgr flags=assoc "users=$user" "accounts=$account") || return 1
    above=$(printf '%s\n' "$own" | sed -n 's/.* Lineage=\([^ ]*\).*/\1/p' | head -n 1 | tr / ,)
    slurm scontrol --oneliner show assoc_mgr flags=assoc,qos "users=$user" "accounts=root$above$account" \
        "qos=$qos,$own_qos"
}

# Slurm takes the limit as an operator's, and no longer holds the job to MaxTime, MaxWall or GrpWall. So this sets
# `most`, the minutes that they allow. It sets `over` to 1 if the request breaks a limit on TRES minutes.
judge() {
    found=$(rules) || return 1
    found=$(printf '%s\n' "$found" | awk -v most="$request" -v request="$request" -v user="$user" \
        -v account="$account" -v partition="$partition" -v tres="$tres" "$MINUTES"'
        function cap(n) { if (n < most) most = n > 0 ? int(n) : 0 }
        function amounts(text, limits, used,   n, each, part) {
            split("", limits); split("", used)
            for (n = split(text, each, ","); n; n--) {
                split(each[n], part, /[=()]/)
                used[part[1]] = part[3] + 0
                if (part[2] ~ /^[0-9]/) limits[part[1]] = part[2] + 0
            }
        }
        BEGIN { amounts(tres, job, unused) }
        /^ClusterName=/ && !index($0, " UserName= ") && !index($0, " Account=" account " ") { next }
        /^ClusterName=/ && !index($0, " Partition= ") && !index($0, " Partition=" partition " ") { next }
        {
            ours = 1
            for (i = 1; i <= NF; i++) {
                key = value = $i; sub(/=.*/, "", key); sub(/^[^=]*=/, "", value)
                if (key == "Comment") break
                if (value ~ /^[{]/) ours = key == account || index(key, user "(") == 1
                if (key == "MaxTime" && minutes(value) >= 0) cap(minutes(value))
                if (key == "MaxWallPJ" && value ~ /^[0-9]/) cap(value + 0)
                if (key == "GrpWall" && split(value, part, /[()]/) && value ~ /^[0-9]/) cap(part[1] - part[2])
                if (key == "GrpTRESMins") amounts(value, budget, spent)
                if (key == "MaxTRESMinsPJ" || (key ~ /TRESRunMins/ && ours)) {
                    amounts(value, limits, used)
                    for (name in limits)
                        if ((key == "MaxTRESMinsPJ" ? job[name] * request : used[name]) > limits[name]) over = 1
                }
                if (key == "GrpTRESRunMins")
                    for (name in budget) if (job[name] && spent[name] + used[name] > budget[name]) over = 1
            }
        }
        END { print most, over + 0 }') || return 1
    most=${found% *} over=${found#* }
}

# Sets `meets` to a reservation that the job would run into, or to its own if it would outlast that.
find_reservation() {
    meets='' now=$(date +%s)
    found=$(slurm scontrol --oneliner show reservation) || return 1
    for each in $(printf '%s\n' "$found" | awk -v now="$now" -v end=$((now + 60 * request)) \
        -v own="$SLURM_JOB_RESERVATION" '/^ReservationName=/ {
            for (i = NF; i; i--) { split($i, part, "="); field[part[1]] = part[2] }
            name = field["ReservationName"]
            if (name == own ? field["EndTime"] + 0 < end : field["StartTime"] + 0 > now && field["StartTime"] + 0 < end)
                print name "=" field["Nodes"]
        }'); do
        case ${each#*=} in
        '' | '(null)') [ -n "$SLURM_JOB_LICENSES" ] || continue ;;
        *)
            nodes=$(slurm scontrol show hostnames "$SLURM_JOB_NODELIST") || return 1
            reserved=$(slurm scontrol show hostnames "${each#*=}") || return 1
            [ -n "$(printf '%s\n' "$nodes" "$reserved" | sort | uniq -d)" ] || continue
            ;;
        esac
        meets=${each%%=*}
    done
}

# Marks the record, keeps whatever another tool has put after it, and replaces jobcast's note in Extra.
finish() {
    note=$1
    text=$(slurm squeue --noheader --local --all --states=all "--jobs=$id" --Format=admin_comment:0) || return 1
    set -- "AdminComment=${text%% soft=*} soft=0 restarts=${text#* restarts=}"
    case $SLURM_JOB_EXTRA in '' | jobcast:*) set -- "$@" "Extra=$note" ;; esac
    slurm scontrol update "JobId=$id" "$@" >/dev/null
}

# If Slurm looks at a requeued job whose prolog still runs, its hold becomes an administrator's, which the user cannot
# release. So a process that outlives the prolog looks again.
hold_for_user() {
    slurm scontrol uhold "$id" >/dev/null
    setsid sh -c '"$0" --after-hold "$1" &' "$0" "$id" </dev/null >/dev/null 2>&1
}

after_hold() {
    prepare
    for seconds in 1 2 4; do
        sleep "$seconds"
        case $(slurm squeue --noheader --local --all "--jobs=$1" '--Format=PriorityLong:0|,Reason:0') in
        '0|Cleaning' | '0|JobHeldAdmin') slurm scontrol uhold "$1" ;;
        esac
    done
}

# The job has not begun, so even one that forbids a requeue loses no work.
send_back() {
    say "job $id goes back to the queue: $1"
    finish "jobcast: $1"
    [ "$requeue" = 1 ] || slurm scontrol update "JobId=$id" Requeue=1 >/dev/null || exit 0
    slurm scontrol requeue "$id" >/dev/null || exit 1
    [ "$requeue" = 1 ] || slurm scontrol update "JobId=$id" Requeue=0 >/dev/null
    # This comes last, since an update can turn it into a hold that the user cannot release.
    [ "$most" = "$request" ] || hold_for_user
    exit $SENT_BACK
}

# A failing prolog requeues the job. It would cancel one that cannot be requeued, so that job is left for a poll.
give_up() {
    say "job $SLURM_JOB_ID: $1"
    [ -n "$requeue" ] || requeue=$(printf '%s\n' "$shown" | grep -m 1 "^$SLURM_JOB_ID|" | cut -d '|' -f 6)
    if [ "$requeue" = 0 ]; then exit 0; fi
    exit 1
}

prolog() (
    prepare
    # A user can write Extra. So it decides only whether a job is held back when no record can be read.
    case $SLURM_JOB_EXTRA in
    'jobcast: soft'*) look && [ -n "$id" ] || give_up "its record cannot be read, or has been overwritten" ;;
    *) tries=1 && look || exit 0 ;;
    esac
    [ -n "$id" ] || exit 0
    tries=3
    if [ "$limit" = "$soft" ]; then
        slurm scontrol update "JobId=$id" "TimeLimit=$request" >/dev/null
        # A job_submit plugin may change an update and still accept it.
        look && [ "$limit" = "$request" ] || give_up "its time limit cannot be put back"
        judge && find_reservation || give_up "the rules for it cannot be read"
    elif [ "$limit" = "$request" ]; then
        judge || exit 0
        over=0 meets=''
    else
        most=$request over=0 meets=''
    fi
    [ "$most" = "$request" ] ||
        send_back "held, as it asks for $request minutes and may have $most here. Set its TimeLimit, then release it."
    [ "$over" = 0 ] || send_back "its whole request is over a limit on TRES minutes."
    [ -z "$meets" ] || send_back "its whole request would meet the reservation $meets."
    finish ''
    exit 0
)

# A running job gets no more than the rules allow, and never less than it has.
sweep() {
    prepare
    shown=$(slurm squeue --noheader --local --all --noconvert --array "--states=$1" "--Format=$FIELDS") || exit 1
    printf '%s\n' "$shown" | with_records | {
        status=0 waited=''
        while read_job; do
            [ "$limit" = "$soft" ] || continue
            # A prolog may be at work on this job. If it is, it must still find the soft limit.
            # One wait serves all jobs: a wait for each would let the last of many run out of time.
            if [ "$state" = CONFIGURING ]; then
                [ -n "$waited" ] || { sleep 5 && waited=1; }
                SLURM_JOB_ID=$number && look && [ -n "$id" ] && [ "$limit" = "$soft" ] || continue
            fi
            [ "$state" != PENDING ] && judge || most=$request
            [ "$most" -gt "$limit" ] || continue
            slurm scontrol update "JobId=$id" "TimeLimit=$most" >/dev/null && say "job $id has $most minutes again" ||
                status=1
        done
        exit $status
    }
}

case ${1:-${SLURM_JOB_ID:+prolog}} in
--running) sweep CONFIGURING,RUNNING,SUSPENDED ;;
--all) sweep PENDING,CONFIGURING,RUNNING,SUSPENDED ;;
--after-hold) after_hold "$2" ;;
prolog)
    prolog
    case $? in 0) ;; "$SENT_BACK") exit 0 ;; *) exit 1 ;; esac
    if [ -e "$NEXT" ] || [ -L "$NEXT" ]; then exec "$NEXT"; fi
    ;;
*)
    echo "Usage: $0 --running | --all, or as PrologSlurmctld in slurm.conf" >&2
    exit 2
    ;;
esac
